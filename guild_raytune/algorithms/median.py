"""The median stopping rule, as Tune has it, at a cost for each step that does not grow."""

import bisect
import math
from collections import defaultdict
from dataclasses import dataclass

from guild_raytune.algorithms.dominance import Dominance
from guild_raytune.algorithms.scheduler import Decision, Scheduler
from guild_raytune.core.results import Result
from guild_raytune.search.plan import Plan

_LEAST_OTHERS = 3


@dataclass
class _Curve:
    best: float = math.inf
    total: float = 0
    count: int = 0


class MedianScheduler(Scheduler):
    """Stops a trial whose best value is worse than the median of the others' running means."""

    def __init__(self, plan: Plan) -> None:
        self._grace_period, self._dominance = plan.options.grace_period, Dominance(plan.goals)
        self._curves = defaultdict[int, _Curve](_Curve)
        self._means = defaultdict[int, list[float]](list)  # at each step, in order

    def on_result(self, position: int, result: Result, at_checkpoint: bool = False) -> Decision:
        if result.step < self._grace_period:
            return Decision.CONTINUE
        curve, others = self._curves[position], self._means[result.step]
        loss, count = self._dominance.loss(position, result), len(others)
        curve.best, curve.total, curve.count = (
            min(curve.best, loss),
            curve.total + loss,
            curve.count + 1,
        )
        median = (others[count // 2] + others[(count - 1) // 2]) / 2 if others else math.inf
        bisect.insort(others, curve.total / curve.count)
        is_behind = count >= _LEAST_OTHERS and curve.best > median
        return Decision.STOP if is_behind else Decision.CONTINUE

    def on_end(self, position: int, result: Result | None = None, failed: bool = False) -> None:
        self._curves.pop(position, None)
        self._dominance.on_end(position, result)
