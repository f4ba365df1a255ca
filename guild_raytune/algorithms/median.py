"""The median stopping rule, as Tune has it, at a cost for each step that does not grow."""

import bisect
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from guild_raytune.algorithms.dominance import Dominance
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
        self._dominance, self._curves = Dominance(history), defaultdict[Entry, _Curve](_Curve)
        self._means = defaultdict[int, list[float]](list)  # at each step, in order

    def on_result(self, entry: Entry, result: Result, left: Budget) -> list[Action]:
        if result.step < self._plan.options.grace_period:
            return []
        curve, others = self._curves[entry], self._means[result.step]
        loss, count = self._dominance.loss(entry, result), len(others)
        curve.best = min(curve.best, loss)
        curve.total, curve.count = curve.total + loss, curve.count + 1
        median = (others[count // 2] + others[(count - 1) // 2]) / 2 if others else math.inf
        bisect.insort(others, curve.total / curve.count)
        return [Stop(entry.position)] if count >= _LEAST_OTHERS and curve.best > median else []

    def on_restart(self, entry: Entry, results: Sequence[Result]) -> list[Action]:
        for result in results:
            self.on_result(entry, result, Budget())
        return []
