"""Chooses the point that a model of all curves so far expects the most of."""

import itertools
from collections.abc import Hashable, Mapping

import numpy as np

from guild_raytune.algorithms.auto.acquisition import Acquisition
from guild_raytune.algorithms.auto.encoding import Encoding
from guild_raytune.algorithms.auto.forecast import forecasts
from guild_raytune.algorithms.curves import Array, Curves
from guild_raytune.algorithms.scheduler import Budget
from guild_raytune.algorithms.searcher import Searcher, Suggestion
from guild_raytune.core.events import Flags
from guild_raytune.core.results import Result
from guild_raytune.search.plan import Plan

_RANDOM_SHARE = 0.05
_OPTIMISMS = (1.5, 4, 5.5)  # in deviations, at the start; they fall as the budget is used
_CANDIDATES = 100  # in the whole space, and again near the leaders in each round
_SPREADS = (0.6, 0.25, 0.08)  # of those rounds
_FIRST_DRAWS = 4  # results, which are too few to fit a model to


class AutoSearcher(Searcher):
    def __init__(self, plan: Plan, earlier: Mapping[int, Flags]) -> None:
        super().__init__(plan, earlier)
        self._space, self._encoding = plan.space, Encoding(plan.space)
        self._curves = Curves(plan.goals, plan.options.rank_by)
        self._points: list[list[float]] = []  # by the rows of the curves
        self._running: set[int] = set()
        self._share_left = 1.0
        self._acquisition: Acquisition | None = None
        for position, flags in earlier.items():
            self.on_add(position, flags)

    def on_budget(self, left: Budget) -> None:
        self._share_left = min(left.share, 1 - self._count / self._plan.configurations)

    def on_add(self, position: int, flags: Flags) -> None:
        super().on_add(position, flags)
        if self._place(position, flags):
            self._running.add(self._curves.row(position))

    def _place(self, key: Hashable, flags: Flags) -> bool:
        """The model learns nothing from a point that lies outside the space."""
        if (point := self._space.point_of(flags)) is not None:
            self._curves.row(key)
            self._points.append(self._encoding.point(point))
        return point is not None

    def on_result(self, position: int, result: Result) -> None:
        if position in self._curves.rows:
            self._curves.add(position, result)

    def on_end(self, position: int | None, flags: Flags, result: Result | None) -> None:
        key = object() if position is None else position
        if position is None:
            self._tried.add(self._space.key(flags))
            self._place(key, flags)
        if key in self._curves.rows:
            self._curves.end(key, result)
            self._running.discard(self._curves.row(key))

    def on_cancel(self, position: int, flags: Flags) -> None:
        if position in self._curves.rows:
            self._running.discard(self._curves.row(position))

    def _choose(self) -> Suggestion | None:
        position, seed = self._next_position, self._plan.seed
        rng = np.random.default_rng([seed % 2**32, position])
        candidates = [self._defaults()] if position == 0 else []
        ranked = self._candidates(rng) if rng.random() > _RANDOM_SHARE else ()
        for flags in itertools.chain(filter(None, candidates), map(self._encoding.flags, ranked)):
            if self._space.key(flags) not in self._tried:
                return Suggestion(position, flags)
        untried = self._space.untried(seed, position, self._tried)
        return None if untried is None else Suggestion(position, untried)

    def _defaults(self) -> Flags | None:
        """The script's own values where they lie in the space, and elsewhere its middle."""
        space, middle = self._space, np.full(self._encoding.size, 0.5)
        own = {n: v for n, v in self._plan.defaults.items() if v in space.dimensions.get(n, ())}
        drawn = space.sample(self._plan.seed, 0) | self._encoding.flags(middle)
        return space.flags_at(drawn | own | space.firsts)

    def _candidates(self, rng: np.random.Generator) -> Array:
        """Points, the most promising first."""
        curves, size = self._curves, self._encoding.size
        expected = forecasts(curves)
        pending = [row for row in self._running if curves.steps[row] < 2]
        if np.count_nonzero(~np.isnan(expected[0].finals)) <= _FIRST_DRAWS:
            return np.empty((0, size))
        points = np.array(self._points)
        features = self._encoding.features(points)
        if not self._acquisition:
            self._acquisition = Acquisition(curves.objectives, len(expected), features.shape[1])
        if not (leaders := self._acquisition.fit(features, expected, pending, rng)):
            return np.empty((0, size))
        optimism = rng.choice(_OPTIMISMS) * max(0, self._share_left) ** 0.5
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
