"""Chooses the point that a model of all curves so far expects the most of."""

import numpy as np

from guild_raytune.algorithms.auto.acquisition import Acquisition
from guild_raytune.algorithms.auto.encoding import Encoding
from guild_raytune.algorithms.auto.forecast import forecasts
from guild_raytune.algorithms.curves import Array, Curves
from guild_raytune.algorithms.history import Entry, History
from guild_raytune.algorithms.scheduler import Budget
from guild_raytune.algorithms.searcher import Searcher, Suggestion
from guild_raytune.core.values import Flags

_RANDOM_SHARE = 0.05
_OPTIMISMS = (1.5, 4, 5.5)  # in deviations, at the start; they fall as the budget is used
_CANDIDATES = 100  # in the whole space, and again near the leaders in each round
_SPREADS = (0.6, 0.25, 0.08)  # of those rounds
_FIRST_DRAWS = 4  # points are random until there are more results than this


class AutoSearcher(Searcher):
    def __init__(self, history: History) -> None:
        super().__init__(history)
        self._encoding = Encoding(self._space)
        self._curves = Curves(history, self._take_in)
        self._points: list[list[float]] = []  # by the rows of the curves
        self._acquisition: Acquisition | None = None

    def _take_in(self, entry: Entry) -> bool:
        """The model learns nothing from a point that lies outside the space."""
        if (point := self._space.point_of(entry.flags)) is not None:
            self._points.append(self._encoding.point(point))
        return point is not None

    def suggest(self, left: Budget) -> Suggestion | None:
        history, position = self._history, self._history.free_position
        rng = np.random.default_rng([self._plan.seed % 2**32, position])
        share_left = min(left.share, 1 - history.chosen / self._plan.configurations)
        ranked = self._candidates(rng, share_left) if rng.random() > _RANDOM_SHARE else ()
        if position == 0 and (flags := self._defaults()) and self._is_new(flags):
            return Suggestion(position, flags)
        for flags in map(self._encoding.flags, ranked):
            if self._is_new(flags):
                return Suggestion(position, flags)
        return self._untried()

    def _defaults(self) -> Flags:
        """The script's own values where they lie in the space, and elsewhere its middle."""
        space, middle = self._space, np.full(self._encoding.size, 0.5)
        own = {n: v for n, v in self._plan.defaults.items() if v in space.dimensions.get(n, ())}
        drawn = space.sample(self._plan.seed, 0) | self._encoding.flags(middle)
        return space.flags_at(drawn | own | space.firsts)

    def _candidates(self, rng: np.random.Generator, share_left: float) -> Array:
        """Points, the most promising first."""
        curves, size = self._curves, self._encoding.size
        curves.refresh()
        expected, running = forecasts(curves), self._history.running.values()
        pending = [curves.rows[each] for each in running if each.steps < 2 and each in curves.rows]
        if np.count_nonzero(~np.isnan(expected[0].finals)) <= _FIRST_DRAWS:
            return np.empty((0, size))
        points = np.array(self._points)
        features = self._encoding.features(points)
        if not self._acquisition:
            self._acquisition = Acquisition(curves.objectives, len(expected), features.shape[1])
        if not (leaders := self._acquisition.fit(features, expected, pending, rng)):
            return np.empty((0, size))
        optimism = rng.choice(_OPTIMISMS) * max(0, share_left) ** 0.5
        centres, found = points[leaders], rng.random((_CANDIDATES, size))
        for spread in _SPREADS:
            near = centres[rng.integers(len(centres), size=_CANDIDATES)]
            is_moved = rng.random(near.shape) < max(0.5, 1 / size)
            moved = np.clip(near + is_moved * rng.normal(0, spread, near.shape), 0, 1)
            found = np.vstack([found[:_CANDIDATES], moved])
            costs = self._acquisition.cost(self._encoding.features(found), optimism)
            found = found[np.argsort(costs)]
            centres = found[: len(leaders)]
        return found
