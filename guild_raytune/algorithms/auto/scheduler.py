"""Stops the trials that are unlikely to win, and sees to it that the winner is fully trained."""

import statistics

import numpy as np

from guild_raytune.algorithms.auto.forecast import forecasts
from guild_raytune.algorithms.curves import Curves
from guild_raytune.algorithms.scheduler import Budget, Decision, Scheduler
from guild_raytune.core.events import Flags
from guild_raytune.core.results import Result
from guild_raytune.search.plan import Plan

_RIVALS = 2  # that must be ahead, since the best forecast of many is likely to be too good


class AutoScheduler(Scheduler):
    def __init__(self, plan: Plan) -> None:
        self._options = plan.options
        self._curves = Curves(plan.goals, plan.options.rank_by)
        self._running: set[int] = set()  # rows of the curves
        self._left = Budget()

    def on_add(self, position: int, flags: Flags) -> None:
        self._running.add(self._curves.row(position))

    def on_end(self, position: int, result: Result | None = None, failed: bool = False) -> None:
        self._running.discard(self._curves.row(position))
        if result or failed:
            self._curves.end(position, result)

    def on_budget(self, left: Budget) -> None:
        self._left = left

    @property
    def _length(self) -> float:
        """Of a full trial. Until one has ended, it is taken to be somewhat beyond the longest."""
        curves, cap = self._curves, self._options.max_steps
        if curves.lengths:
            return statistics.median(curves.lengths)
        return cap or 1.25 * max(curves.steps, default=0)

    def _need(self, row: int) -> float:
        return max(1, self._length - self._curves.steps[row])

    def too_little_left(self) -> str | None:
        if self._left.seconds < (self._left.trial_seconds or 0):
            return "time-budget"
        needs = [self._need(row) for row in self._running]
        is_short = self._left.steps < self._length + min(needs, default=0) + len(needs)
        return "step-budget" if is_short and any(self._curves.steps) else None

    def on_result(self, position: int, result: Result, at_checkpoint: bool = False) -> Decision:
        row, rung = self._curves.row(position), self._curves.add(position, result)
        if result.step < self._options.grace_period or result.step == self._length:
            return Decision.CONTINUE
        if self.too_little_left():
            stops = not self._can_finish(row)
        else:
            stops = rung is not None and self._is_behind(row, rung)
        if stops:
            self._running.discard(row)
        return Decision.STOP if stops else Decision.CONTINUE

    def _can_finish(self, row: int) -> bool:
        """Whether the steps last for it, once the more promising trials have had theirs."""
        curves = self._curves
        if self._left.steps > sum(map(self._need, self._running)) + len(self._running):
            return True
        first, *others = forecasts(curves)
        finals = np.nan_to_num(first.finals, nan=np.inf)
        if len(others) == curves.objectives:
            finals[others[-1].finals > others[-1].bound] = np.inf
        order = sorted(self._running, key=lambda each: (finals[each], -curves.steps[each]))
        if order == [row] and not curves.lengths:
            return True  # its length is a guess, and there is no other winner
        left = self._left.steps
        for other in order:
            # Those that are to be stopped each report one more step first.
            reserve = len(order) - 1 if left < self._left.steps else 0
            fits = self._need(other) + reserve <= left
            if other == row:
                return fits
            left -= self._need(other) * fits
        return True

    def _is_behind(self, row: int, rung: int) -> bool:
        """Whether others would beat it on everything, even if its forecast errs against it."""
        curves = self._curves
        if not (rung or curves.lengths):
            return False  # a first report may be of the untrained model
        expected = forecasts(curves)
        finals = np.stack([each.finals for each in expected], axis=1)
        hopes = finals[row] - np.array([each.errors[rung] for each in expected])
        # A pruned trial is no rival. It may have led a warm-up, and would then stop all others.
        is_rival, count = ~np.isnan(curves.final[:, 0]), curves.objectives
        is_rival[list(self._running)] = ~np.isnan(curves.values[list(self._running), rung, 0])
        if len(expected) > count:
            margins, bound = finals[:, -1], expected[-1].bound
            if hopes[-1] > bound and (is_rival & (margins < hopes[-1])).any() and curves.lengths:
                return True
            is_rival &= margins <= bound
        is_ahead = (finals[:, :count] <= hopes[:count]).all(axis=1) & is_rival
        is_ahead &= (finals[:, :count] < hopes[:count]).any(axis=1)
        needed = _RIVALS if count == 1 and len(curves.lengths) >= _RIVALS else 1
        return bool(np.isposinf(hopes[0]) or is_ahead.sum() >= needed)
