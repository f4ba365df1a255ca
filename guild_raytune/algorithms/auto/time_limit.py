"""How long the next trial may take, so that cheap trials show where the few long ones should go."""

import math

import numpy as np
from scipy.stats import spearmanr

from guild_raytune.algorithms.auto.durations import Durations
from guild_raytune.algorithms.curves import Array

_GROWTH = 4  # from the end of one stage to that of the next
_EARLY = 1.5  # a stage with less than a third of its time left gives way to the next
_SHORTEST_STAGE = 1e-4  # of the budget
_CAUTION = 0.4, 1.4  # in deviations. It varies, so that not all long trials run the same risk.
_LONGER_IS_BETTER = -0.4  # a rank correlation of durations with losses
_MOST_EXPLORING = 0.1  # of the time left


class TimeLimit:
    """The budget falls into stages, each some times as long as all before it. A trial should end
    within its stage, unless nearly all take longer than that."""

    def __init__(
        self,
        durations: Durations,
        budget: float,
        left: float,
        drawn: Array,
        rng: np.random.Generator,
    ) -> None:
        """`drawn` has the features of some random points."""
        self._durations, self._left = durations, max(left, 1e-9)
        self._caution = rng.uniform(*_CAUTION)
        elapsed, end = budget - left, budget
        while end / _GROWTH > _EARLY * elapsed and end > _SHORTEST_STAGE * budget:
            end /= _GROWTH
        quick = math.exp(np.quantile(self._longest(drawn), 0.2))
        self._limit = min(self._left, max(end - elapsed, 2 * quick))
        self._least = -math.inf

    def note_results(self, features: Array, losses: Array) -> None:
        """Where longer trainings have done better, a trial should use much of its stage."""
        logs, known = self.log_seconds(features), ~np.isnan(losses)
        if np.ptp(logs[known]) < math.log(_GROWTH) or len(set(losses[known])) < 2:
            return
        if spearmanr(logs[known], losses[known])[0] < _LONGER_IS_BETTER:
            self._least = math.log(self._limit / _GROWTH)

    def _longest(self, features: Array) -> Array:
        mean, deviation = self._durations.logs(features)
        return mean + self._caution * deviation

    def log_seconds(self, features: Array) -> Array:
        return self._durations.logs(features)[0]

    def excess(self, features: Array) -> Array:
        """By how much each would take too long, or else too short, on a log scale."""
        longest = self._longest(features)
        too_short = np.maximum(self._least - longest, 0) / 100  # which is far less of a fault
        return np.maximum(longest - math.log(self._limit), too_short)

    def cheapness(self, features: Array) -> Array:
        """From 1 to 0. A trial that takes much of the time left is no place to explore."""
        return np.maximum(
            0, 1 - np.exp(self.log_seconds(features)) / (_MOST_EXPLORING * self._left)
        )
