"""Chooses the point that a model of all curves so far expects the most of."""

import math

import numpy as np
from scipy.stats import qmc

from guild_raytune.algorithms.auto.acquisition import Acquisition
from guild_raytune.algorithms.auto.candidates import CANDIDATES, Candidates
from guild_raytune.algorithms.auto.durations import Durations
from guild_raytune.algorithms.auto.encoding import Encoding
from guild_raytune.algorithms.auto.finals import Outcomes, imputed
from guild_raytune.algorithms.auto.prior import Prior
from guild_raytune.algorithms.auto.scaling import scaled_up
from guild_raytune.algorithms.auto.time_limit import TimeLimit
from guild_raytune.algorithms.curves import Array, Curves
from guild_raytune.algorithms.history import Entry
from guild_raytune.algorithms.lengths import is_count
from guild_raytune.algorithms.scheduler import Budget
from guild_raytune.algorithms.searcher import Searcher, Suggestion
from guild_raytune.algorithms.trends import Trends
from guild_raytune.core.states import State
from guild_raytune.core.values import Flags

_RANDOM_SHARE = 0.05
_EVEN_POINTS = 64  # the first trials take these in place of random ones
_OPTIMISMS = (1.5, 4, 5.5)  # in deviations, at the start; they fall as the budget is used
_SPREADS = (0.6, 0.25, 0.08)  # of the candidates around the leaders, in each round
_FIRST_DRAWS = 4  # points are random until there are more results than this
_FEW_FOR_EACH, _FEW_IN_ALL = 3, 60  # results, for each feature and at most
_FIRST_SPREAD = 0.15
_FEW_CANDIDATES = 16
_LONG_STEPS, _MOST_LONG = 8, 200
_REPEATING = 2  # what a point loses that is the same as a long trial
_FEW_TO_COME = 15  # trials
_FURTHER_OFF = 0.5  # the share of trials that are the best of so few random points


class AutoSearcher(Searcher):
    def _begin(self) -> None:
        history = self._history
        self._encoding = Encoding(self._space)
        self._curves = Curves(history, self._take_in)
        self._trends = Trends(history, self._curves)
        self._durations = Durations(history, self._curves.axis, self._encoding)
        self._points: list[list[float]] = []  # by the rows of the curves
        self._acquisition: Acquisition | None = None
        self._longest_before: float | None = None  # seconds, of the trials from before a restart
        self._long: tuple[Array, float] = np.empty(0), 0  # those trials' features, and their weight
        sobol = qmc.Sobol(self._encoding.size, seed=self._plan.seed % 2**32)
        self._even = sobol.random(_EVEN_POINTS)
        self._prior = Prior.of(history.earlier, self._encoding) if history.earlier else None

    def _take_in(self, entry: Entry) -> bool:
        if (point := self._encoding.point(self._plan.in_full(entry.flags))) is not None:
            self._points.append(point)
            self._durations.add(entry, self._points[-1])
        return point is not None

    def suggest(self, left: Budget) -> Suggestion | None:
        position = self._history.free_position
        if position == 0 and (flags := self._defaults()) and self._may_run(flags):
            return Suggestion(position, flags)
        if leader := self._earlier_leader():
            return leader
        rng = np.random.default_rng([self._plan.seed % 2**32, position])
        self._curves.refresh()
        limit = self._time_limit(left, rng)
        if self._is_trying_leaders or not len(ranked := self._candidates(rng, left, limit)):
            ranked = self._without_model(rng, left, limit)
        for flags in map(self._encoding.flags, ranked):
            if self._may_run(flags):
                return Suggestion(position, flags)
        return self._untried()

    def _without_model(
        self, rng: np.random.Generator, left: Budget, limit: TimeLimit | None
    ) -> Array:
        if limit:
            found = rng.random((CANDIDATES, self._encoding.size))
            return found[np.argsort(limit.excess(self._encoding.features(found)), kind="stable")]
        if left.seconds < math.inf and self._points:
            # Until some durations are known, a point far from the first may take the whole budget.
            moves = rng.normal(0, _FIRST_SPREAD, (_FEW_CANDIDATES, self._encoding.size))
            return np.clip(self._cautious_point() + moves, 0, 1)
        # A few random points often leave much of a flag's range untried, and Sobol's do not.
        return self._even[max(0, self._history.free_position - 1) :][:1]

    def _cautious_point(self) -> Array:
        """The first point. If trials are stopped before any has finished, its counts are lower."""
        point = np.array(self._points[0])
        if not self._curves.completed and any(e.state == State.PRUNED for e in self._curves.rows):
            point[list(map(is_count, self._space.dimensions.values()))] /= 2
        return point

    def _time_limit(self, left: Budget, rng: np.random.Generator) -> TimeLimit | None:
        if not (budget := self._plan.options.time_budget) or left.seconds == math.inf:
            return None
        if self._longest_before is None:
            completed = (e for e in self._curves.rows if e.state == State.COMPLETED)
            self._longest_before = max((entry.seconds for entry in completed), default=0)
        self._durations.refresh(left)
        if not self._durations.are_known:
            return None
        drawn = self._encoding.features(rng.random((CANDIDATES, self._encoding.size)))
        position, longest = self._history.free_position, self._longest_before
        return TimeLimit(self._durations, budget, left.seconds, longest, drawn, position, rng)

    def _defaults(self) -> Flags:
        """The script's own values where they lie in the space, and elsewhere its middle."""
        space, middle = self._space, np.full(self._encoding.size, 0.5)
        own = {n: v for n, v in self._plan.defaults.items() if v in space.dimensions.get(n, ())}
        drawn = space.sample(self._plan.seed, 0) | self._encoding.flags(middle)
        return space.flags_at(drawn | own | space.firsts)

    def _candidates(self, rng: np.random.Generator, left: Budget, limit: TimeLimit | None) -> Array:
        """Points, the most promising first. There are none where a random one is as good."""
        curves, expected = self._curves, imputed(self._curves)
        losses = expected[0].finals
        if (results := int(np.count_nonzero(~np.isnan(losses)))) <= _FIRST_DRAWS:
            return self._by_prior(rng)
        points = np.array(self._points)
        features = self._encoding.features(points)
        # Where costs differ, size matters beside any one flag, and few random points fit the time.
        costs_differ = bool(limit and limit.costs_differ(features))
        is_unclear = curves.are_noisy or curves.are_mostly_stuck
        knows_little = is_unclear and not costs_differ and self._has_few(results, features)
        if not knows_little and rng.random() < _RANDOM_SHARE:
            return self._encoding.no_points
        leaders = points[self._fit(features, expected, knows_little, rng)]
        if not len(leaders) or np.nanmin(losses) == np.nanmax(losses):
            return self._further_out(points, rng)

        share_left = max(0, min(left.share, 1 - self._history.counted / self._plan.configurations))
        room = 0 if costs_differ else self._room(share_left)
        self._avoid_long_trials(features, room)
        candidates = Candidates(self._space, self._encoding, leaders, rng)
        if limit and curves.objectives == 1 and limit.favours_size(features, losses):
            found = self._scaled_up(points, expected, candidates.bounds, limit, rng)
            if len(found):
                return self._ranked(found, 0, None)
        found = candidates.anywhere()
        if knows_little:  # the model's own optimum would be luck
            return self._ranked(found[: CANDIDATES // 2], _OPTIMISMS[0] * share_left**0.5, limit)
        # The model's own optimum is often next to a point that it has. Where poor trials are
        # pruned, a try further off costs little.
        if not costs_differ and (curves.are_noisy or rng.random() < _FURTHER_OFF * room):
            return self._ranked(found[: max(_FEW_CANDIDATES, len(points) // 2)], 0, limit)
        optimism = rng.choice(_OPTIMISMS) * share_left**0.5
        return self._refined(found, leaders, candidates, optimism, limit)

    def _fit(
        self,
        features: Array,
        expected: list[Outcomes],
        knows_little: bool,
        rng: np.random.Generator,
    ) -> list[int]:
        """Fits the models, and returns the rows of the leaders."""
        curves, running = self._curves, self._history.running.values()
        if not self._acquisition:
            self._acquisition = Acquisition(curves.objectives, len(expected), features.shape[1])
        if self._prior:
            self._prior.compare(features, expected[0].finals)
        pending = [curves.rows[each] for each in running if each.steps < 2 and each in curves.rows]
        pending += self._repeats()
        unfinished = (e for e in curves.rows if e.state in (State.PRUNED, State.RUNNING))
        pending += [curves.rows[each] for each in self._trends.untested(unfinished)]
        return self._acquisition.fit(features, expected, pending, knows_little, rng)

    def _avoid_long_trials(self, features: Array, room: float) -> None:
        """A point next to a long trial could not be pruned, and would gain little on it. But under
        noise, a second look does teach."""
        curves = self._curves
        long = [row for entry, row in curves.rows.items() if entry.steps >= _LONG_STEPS]
        weight = _REPEATING * room if curves.objectives == 1 and not curves.are_noisy else 0
        self._long = features[long[-_MOST_LONG:]], weight

    def _refined(
        self,
        found: Array,
        leaders: Array,
        candidates: Candidates,
        optimism: float,
        limit: TimeLimit | None,
    ) -> Array:
        """Adds points near the leaders, and then ever nearer to the most promising points."""
        centres = np.vstack([leaders, self._prior.leaders]) if self._prior else leaders
        for spread in _SPREADS:
            found = np.vstack([found[:CANDIDATES], candidates.near(centres, spread)])
            found = self._ranked(found, optimism, limit)
            centres = found[: len(leaders)]
        return found

    def _has_few(self, results: int, features: Array) -> bool:
        """Whether so many unclear results are too few to tell how much each flag matters."""
        most = min(_FEW_FOR_EACH * features.shape[1], _FEW_IN_ALL)
        return self._curves.objectives == 1 and results <= most

    def _scaled_up(
        self,
        points: Array,
        expected: list[Outcomes],
        bounds: tuple[Array, Array],
        limit: TimeLimit,
        rng: np.random.Generator,
    ) -> Array:
        """Untried larger versions of the leaders, as far as time and the requirements allow."""

        def overrun(at: Array) -> Array:
            assert self._acquisition
            features = self._encoding.features(at)
            return np.maximum(limit.overrun(features), self._acquisition.miss(features))

        losses, *margins = expected
        misses = [each.finals > each.bound for each in margins]
        ranked = points[np.lexsort([losses.finals, *misses, np.isnan(losses.finals)])]
        found = scaled_up(ranked, bounds, self._durations.factors, overrun, rng)
        return found[[self._may_run(self._encoding.flags(each)) for each in found]]

    def _by_prior(self, rng: np.random.Generator) -> Array:
        """While it has few results of its own: random points, ranked by those of other searches."""
        if not self._prior:
            return self._encoding.no_points
        found = Candidates(self._space, self._encoding, self._prior.leaders, rng).anywhere()
        return found[np.argsort(self._prior.cost(self._encoding.features(found)))]

    def _further_out(self, points: Array, rng: np.random.Generator) -> Array:
        """All results are alike, or all trials have failed. So `around` looks beyond them all."""
        if not self._space.has_around:
            return self._encoding.no_points
        return rng.uniform(*self._encoding.bounds(points), (_FEW_CANDIDATES, self._encoding.size))

    def _room(self, share_left: float) -> float:
        """From 0 to 1: whether so many cheap trials are to come that some may go further off."""
        if not self._plan.scheduler.prunes or self._curves.values.shape[1] < 2:
            return 0
        to_come = self._history.counted * share_left / max(1 - share_left, 1e-9)
        return min(max(to_come / _FEW_TO_COME - 1, 0), 1)

    def _repeats(self) -> list[int]:
        """The rows whose whole curve is exactly that of an earlier one. They taught nothing, and
        neither would a point next to them."""
        seen, rows = set(), []
        for entry, row in self._curves.rows.items():
            if row in self._curves.completed and entry.steps >= _LONG_STEPS:
                if (curve := entry.curve.tobytes()) in seen:
                    rows.append(row)
                seen.add(curve)
        return rows

    def _ranked(self, points: Array, optimism: float, limit: TimeLimit | None) -> Array:
        assert self._acquisition
        features = self._encoding.features(points)
        costs = self._prior.cost(features) if self._prior else np.zeros(len(points))
        long, weight = self._long
        if weight:
            costs += weight * self._acquisition.nearness(features, long)
        if not limit:
            return points[np.argsort(costs + self._acquisition.cost(features, optimism))]
        costs += self._acquisition.cost(features, optimism * limit.cheapness(features))
        return points[np.lexsort((costs, limit.excess(features)))]
