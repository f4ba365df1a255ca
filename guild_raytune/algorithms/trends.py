"""Finds the flags whose higher or lower values keep ending better, as far as trials completed.

A trial that goes further that way may look poor until late. For example, a high learning rate pays
only after it is lowered, and strong regularization only once others overfit. So the early values
of such a trial count for nothing until one like it has run to its end.
"""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass

from guild_raytune.algorithms.curves import Curves
from guild_raytune.algorithms.history import Entry, History
from guild_raytune.core import ranks

_CHANCE = 0.05  # of seeing a trend one way, in some flag, where there is none
_LEAST, _MOST = 4, 200  # completed trials
_LEADING = 1 / 3  # the share of them in which the outermost must be, or the trend has turned


@dataclass(frozen=True)
class _Trend:
    flag: str
    sign: int  # 1 if higher values end better
    edge: float  # the outermost completed value, times that sign

    def goes_beyond(self, entry: Entry) -> bool:
        return self.sign * _number(entry, self.flag) > self.edge


class Trends:
    def __init__(self, history: History, curves: Curves) -> None:
        self._history, self._curves = history, curves
        self._found: list[_Trend] = []
        self._basis: object = None

    def untested(self, entries: Iterable[Entry]) -> list[Entry]:
        """Those that go further along a trend than any completed trial."""
        sound = list(filter(self._is_sound, entries))
        trends = self._trends() if sound else []
        return [entry for entry in sound if any(each.goes_beyond(entry) for each in trends)]

    def is_the_test(self, entry: Entry) -> bool:
        """Whether it is the first of the running trials that do so. One is enough."""
        running = [each for each in self._history.running.values() if self._is_sound(each)]
        return any(next(filter(t.goes_beyond, running), None) is entry for t in self._trends())

    def _is_sound(self, entry: Entry) -> bool:
        return bool(entry.steps) and math.isfinite(entry.curve[-1])

    def _trends(self) -> list[_Trend]:
        curves, plan = self._curves, self._history.plan
        basis = len(curves.completed), self._history.rule, list(plan.space.dimensions)
        if plan.goals.is_plain and basis != self._basis:
            losses, entries = curves.levels().tolist(), list(curves.rows)
            best = sorted(curves.completed, key=losses.__getitem__)[:_MOST]
            ranked, flags = {entries[row]: losses[row] for row in best}, plan.space.dimensions
            found = (_trend(flag, ranked, _CHANCE / len(flags)) for flag in flags)
            self._found, self._basis = list(filter(None, found)), basis
        return self._found


def _trend(flag: str, ranked: dict[Entry, float], chance: float) -> _Trend | None:
    """By Spearman's test. `ranked` has the losses, from the best to the worst."""
    applying = [entry for entry in ranked if not math.isnan(_number(entry, flag))]
    if len(applying) < _LEAST:
        return None
    values = [_number(entry, flag) for entry in applying]
    z = ranks.correlation(values, [ranked[each] for each in applying]) * math.sqrt(len(values) - 1)
    if statistics.NormalDist().cdf(-abs(z)) > chance:
        return None
    sign = 1 if z < 0 else -1
    edge = max(sign * value for value in values)
    if values.index(sign * edge) >= _LEADING * len(values):
        return None
    return _Trend(flag, sign, edge)


def _number(entry: Entry, flag: str) -> float:
    value = entry.flags.get(flag, math.nan)
    return value if type(value) in (int, float) else math.nan
