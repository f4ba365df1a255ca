"""Tells how long a configuration takes, for a search under a time budget."""

import statistics

import numpy as np
from scipy.spatial.distance import cdist

from guild_raytune.algorithms.auto.encoding import Encoding
from guild_raytune.algorithms.axis import Axis
from guild_raytune.algorithms.curves import Array
from guild_raytune.algorithms.history import Entry, History
from guild_raytune.algorithms.log_linear import LogLinear
from guild_raytune.algorithms.scheduler import Budget
from guild_raytune.core.states import State

_LEAST_KNOWN, _MANY, _MOST_KNOWN = 3, 30, 200
_POINTS_PER_FEATURE = 4
_LEAST_EXPLAINED = 0.5  # of the variance of their logarithms
_FIXED = 0, 0.7  # shares of the shortest duration that no flag may change, such as its start
_SELDOM = 0.1  # the effect that is expected of a rate or a share, beside that of a count
_STEEPEST = 3  # by which the logarithm of a duration may change over the whole range of a flag


def seconds_left(entry: Entry, share: float, start: float = 0) -> float:
    """At its own pace. The `start` comes only once, and two steps are needed to see it."""
    pace = entry.pace if entry.steps > 1 else max(entry.seconds - start, 0)
    return pace * max(1, entry.steps * (1 / share - 1))


class _Fit:
    """Some fixed seconds, and others that each flag changes by a factor."""

    def __init__(self, encoding: Encoding, features: Array, seconds: Array, fixed: float) -> None:
        self._encoding, self.features, self._fixed = encoding, features, fixed
        sizes, varying = encoding.with_log_counts(features), (seconds - fixed).tolist()
        self.law = LogLinear(sizes, varying, np.where(encoding.may_cost, 1, _SELDOM))
        by_all = LogLinear(sizes, varying)
        if 1 - by_all.explained < (1 - self.law.explained) / 2:  # so a rate or a share does cost
            self.law = by_all
        self.missed = np.log(seconds) - self.predict(features)[0]

    def factors(self, features: Array) -> tuple[Array, Array]:
        return self.law.predict(self._encoding.with_log_counts(features))

    def predict(self, features: Array) -> tuple[Array, Array]:
        mean, deviation = self.factors(features)
        return np.log(np.exp(mean) + self._fixed), deviation


class Durations:
    def __init__(self, history: History, axis: Axis, encoding: Encoding) -> None:
        self._history, self._axis, self._encoding = history, axis, encoding
        self._fit: _Fit | None = None
        self._first_seen: dict[Entry, float] = {}  # the seconds that the search had left then
        self._points: dict[Entry, list[float]] = {}

    @property
    def are_known(self) -> bool:
        return self._fit is not None

    @property
    def are_explained(self) -> bool:
        """Whether the flags tell enough of them to reach beyond the known ones."""
        return self._fit is not None and self._fit.law.explained > _LEAST_EXPLAINED

    def add(self, entry: Entry, point: list[float]) -> None:
        self._points[entry] = point

    def refresh(self, left: Budget) -> None:
        """A trial that was pruned at its first step counts only until enough others are known,
        since its start may have taken most of that step."""
        entries = list(self._points)[-_MOST_KNOWN:]
        usual = statistics.median([e.steps for e in entries if e.state == State.COMPLETED] or [2])
        stepped = [entry for entry in entries if entry.steps and entry.seconds]
        sure = [entry for entry in stepped if entry.steps > 1 or entry.state == State.COMPLETED]
        starts = [max(e.first_seconds - e.pace, 0) for e in stepped if e.steps > 1]
        start = statistics.median(starts or [0])
        counted = sure if len(sure) > _MANY else stepped
        known = {entry: self._of_entry(entry, usual, start) for entry in counted}
        typical = statistics.median(known.values()) if known else np.inf
        for entry in (each for each in entries if each.state == State.RUNNING and not each.steps):
            waited = self._first_seen.setdefault(entry, left.seconds) - left.seconds
            if waited > typical:  # which shows that it is slow, though not how slow
                known[entry] = waited * max(2, usual)
        if len(known) >= _LEAST_KNOWN:
            features = self._encoding.features(np.array([self._points[each] for each in known]))
            seconds = np.array(list(known.values()))
            fits = (_Fit(self._encoding, features, seconds, s * seconds.min()) for s in _FIXED)
            self._fit = min(fits, key=lambda fit: fit.missed @ fit.missed)

    def factors(self, points: Array) -> Array:
        """The logarithm of the seconds that depend on the flags."""
        assert self._fit
        return self._fit.factors(self._encoding.features(points))[0]

    def _of_entry(self, entry: Entry, usual_steps: float, start: float) -> float:
        if entry.state == State.COMPLETED:
            return max(entry.seconds, entry.final.seconds if entry.final else 0)
        share = self._axis.share(entry) or entry.steps / usual_steps
        return entry.seconds + seconds_left(entry, share, start)

    def logs(self, features: Array) -> tuple[Array, Array]:
        """The mean and the deviation of the logarithm of the seconds. Near a trial that took longer
        than the factors explain, it expects that too."""
        assert self._fit
        mean, deviation = self._fit.predict(features)
        distances = cdist(features, self._fit.features)
        mean += np.maximum(self._fit.missed[distances.argmin(axis=1)], 0)
        # A fit to few points is sure of itself, and may have blamed the wrong flag.
        lacking = max(0, 1 - distances.shape[1] / (_POINTS_PER_FEATURE * (features.shape[1] + 1)))
        return mean, deviation + _STEEPEST * lacking * distances.min(axis=1)
