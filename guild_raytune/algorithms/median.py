"""The median stopping rule, as Tune has it, at a cost for each step that does not grow."""

import bisect
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from guild_raytune.algorithms.dominance import Dominance
from guild_raytune.algorithms.fairness import Fairness
from guild_raytune.algorithms.history import Entry, History
from guild_raytune.algorithms.scheduler import Action, Budget, Scheduler, Stop
from guild_raytune.core.results import Result

_LEAST_OTHERS = 3


@dataclass
class _Curve:
    best: float = math.inf
    total: float = 0
    count: int = 0


class MedianScheduler(Scheduler):
    """Stops a trial whose best value is worse than the median of the others' running means."""

    def __init__(self, history: History) -> None:
        super().__init__(history)
        self._fairness = Fairness(history)
        self._dominance = Dominance(history, self._fairness.curves)
        self._curves = defaultdict[Entry, _Curve](_Curve)
        self._means = defaultdict[int, list[float]](list)  # at each position, in order

    def on_result(self, entry: Entry, result: Result, left: Budget) -> list[Action]:
        fairness = self._fairness
        is_behind = self._take(entry, [result])
        if is_behind and fairness.may_prune(entry) and fairness.is_clearly_behind(entry):
            return [Stop(entry.position)]
        return []

    def _take(self, entry: Entry, results: Sequence[Result]) -> bool:
        """Returns whether it is behind after the last of them."""
        is_behind = False
        for result in self._fairness.placed(entry, results):
            if result.step < self._plan.options.grace_period:
                continue
            curve, others = self._curves[entry], self._means[result.step]
            loss, count = self._dominance.loss(entry, result), len(others)
            curve.best = min(curve.best, loss)
            curve.total, curve.count = curve.total + loss, curve.count + 1
            median = (others[count // 2] + others[(count - 1) // 2]) / 2 if others else math.inf
            bisect.insort(others, curve.total / curve.count)
            is_behind = count >= _LEAST_OTHERS and curve.best > median
        return is_behind

    def on_end(self, entry: Entry) -> list[Action]:
        self._take(entry, [])
        return []

    def on_restart(self, entry: Entry, results: Sequence[Result]) -> list[Action]:
        self._take(entry, results)
        return []
