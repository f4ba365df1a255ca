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
# A trial that is scaled up tends to overrun, so it gets more caution, up to some deviation.
_SCALED_CAUTION, _MOST_DEVIATION = (0.9, 2.85), 2 / 3
_GOLDEN = 0.618  # steps of this share of a range cover it evenly
_SCALED_EARLY = 0.5  # the share of trials that are scaled up before the last stage
_MOST_EXPLORING = 0.1  # of the time left


def _differ(log_seconds: Array) -> bool:
    return bool(np.ptp(log_seconds) >= math.log(_GROWTH))


class TimeLimit:
    """The budget falls into stages, each some times as long as all before it. A trial should end
    within its stage, unless nearly all take longer than that."""

    def __init__(
        self,
        durations: Durations,
        budget: float,
        left: float,
        shortest_stage: float,
        drawn: Array,
        position: int,
        rng: np.random.Generator,
    ) -> None:
        """`shortest_stage` lets a restart skip those that the search has been through. `drawn` has
        the features of some random points."""
        self._durations, self._left = durations, max(left, 1e-9)
        self._caution = rng.uniform(*_CAUTION)
        self._scaled_caution = float(np.interp(position * _GOLDEN % 1, (0, 1), _SCALED_CAUTION))
        elapsed, end = budget - left, budget
        least = max(_EARLY * elapsed, shortest_stage)
        while end / _GROWTH > least and end > _SHORTEST_STAGE * budget:
            end /= _GROWTH
        quick = math.exp(np.quantile(self._longest(drawn), 0.2))
        self._limit = min(self._left, max(end - elapsed, 2 * quick))
        self._may_scale = self._limit == self._left or rng.random() < _SCALED_EARLY

    def favours_size(self, features: Array, losses: Array) -> bool:
        """Whether the trial should use all of its time, since longer trainings have done better."""
        is_known = ~np.isnan(losses)
        features, losses = features[is_known], losses[is_known]
        if not (self._may_scale and self._durations.are_explained):
            return False
        log_seconds = self._log_seconds(features)
        if not _differ(log_seconds) or len(set(losses)) < 2:
            return False
        return bool(spearmanr(log_seconds, losses)[0] < 0)

    def costs_differ(self, features: Array) -> bool:
        return _differ(self._log_seconds(features))

    def overrun(self, features: Array) -> Array:
        """Above 0 for those that are scaled up too far."""
        mean, deviation = self._durations.logs(features)
        margin = self._scaled_caution * np.minimum(deviation, _MOST_DEVIATION)
        return mean + margin - math.log(self._limit)

    def _longest(self, features: Array) -> Array:
        mean, deviation = self._durations.logs(features)
        return mean + self._caution * deviation

    def _log_seconds(self, features: Array) -> Array:
        return self._durations.logs(features)[0]

    def excess(self, features: Array) -> Array:
        """By how much each would take too long, on a log scale."""
        return np.maximum(self._longest(features) - math.log(self._limit), 0)

    def cheapness(self, features: Array) -> Array:
        """From 1 to 0. A trial that takes much of the time left is no place to explore."""
        return np.maximum(
            0, 1 - np.exp(self._log_seconds(features)) / (_MOST_EXPLORING * self._left)
        )
