"""Stops the trials that are unlikely to win, and sees to it that the winner is fully trained."""

import statistics

import numpy as np

from guild_raytune.algorithms.auto.forecast import forecasts
from guild_raytune.algorithms.curves import COLUMNS, Curves
from guild_raytune.algorithms.history import Entry, History
from guild_raytune.algorithms.scheduler import Action, Budget, Hold, Scheduler, Stop
from guild_raytune.core.results import Result

_RIVALS = 2  # that must be ahead, since the best forecast of many is likely to be too good


class AutoScheduler(Scheduler):
    def __init__(self, history: History) -> None:
        """Runs of other searches are no rivals, since their other flags may differ."""
        super().__init__(history)
        self._curves = Curves(history, lambda entry: entry.is_own)

    @property
    def _running(self) -> list[int]:
        return [self._curves.rows[entry] for entry in self._history.running.values()]

    @property
    def _length(self) -> float:
        """The steps of a full trial. Until one has ended, guess somewhat more than the longest."""
        curves = self._curves
        if curves.lengths:
            return statistics.median(curves.lengths.values())
        return self._plan.options.max_steps or 1.25 * max(curves.steps, default=0)

    def _need(self, row: int) -> float:
        return max(1, self._length - self._curves.steps[row])

    def _short_budget(self, left: Budget) -> str | None:
        """The option that would not let a new configuration run to its end."""
        if left.seconds < (left.trial_seconds or 0):
            return "time-budget"
        needs = [self._need(row) for row in self._running]
        is_short = left.steps < self._length + min(needs, default=0) + len(needs)
        return "step-budget" if is_short and any(self._curves.steps) else None

    def on_room(self, left: Budget, may_draw: bool) -> list[Action]:
        self._curves.refresh()
        if may_draw and (option := self._short_budget(left)):
            return [Hold(option)]
        return super().on_room(left, may_draw)

    def on_result(self, entry: Entry, result: Result, left: Budget) -> list[Action]:
        self._curves.refresh()
        row, rung = self._curves.rows[entry], COLUMNS.get(result.step)
        if result.step < self._plan.options.grace_period or result.step == self._length:
            return []
        if self._short_budget(left):
            stops = not self._can_finish(row, left.steps)
        else:
            stops = rung is not None and self._is_behind(row, rung)
        return [Stop(entry.position)] if stops else []

    def _can_finish(self, row: int, steps: float) -> bool:
        """Whether the steps left let it finish, after the more promising trials have finished."""
        curves, running = self._curves, self._running
        if steps > sum(map(self._need, running)) + len(running):
            return True
        first, *others = forecasts(curves)
        finals = np.nan_to_num(first.finals, nan=np.inf)
        if len(others) == curves.objectives:
            finals[others[-1].finals > others[-1].bound] = np.inf
        order = sorted(running, key=lambda each: (finals[each], -curves.steps[each]))
        if order == [row] and not curves.lengths:
            return True  # its length is a guess, and there is no other winner
        left = steps
        for other in order:
            # Those that are to be stopped each report one more step first.
            reserve = len(order) - 1 if left < steps else 0
            fits = self._need(other) + reserve <= left
            if other == row:
                return fits
            if fits:
                left -= self._need(other)
        return True

    def _is_behind(self, row: int, rung: int) -> bool:
        """Whether others would beat it on everything, even if its forecast errs against it."""
        curves = self._curves
        if not (rung or curves.lengths):
            return False  # a first report may be of the untrained model
        expected = forecasts(curves)
        finals = np.stack([each.finals for each in expected], axis=1)
        optimistic = finals[row] - np.array([each.errors[rung] for each in expected])
        # A pruned trial is no rival. It may have led a warm-up, and would then stop all others.
        is_rival, count = ~np.isnan(curves.final[:, 0]), curves.objectives
        is_rival[self._running] = ~np.isnan(curves.values[self._running, rung, 0])
        if len(expected) > count:
            margins, bound = finals[:, -1], expected[-1].bound
            is_nearer = is_rival & (margins < optimistic[-1])
            if curves.lengths and optimistic[-1] > bound and is_nearer.any():
                return True
            is_rival &= margins <= bound
        is_ahead = (finals[:, :count] <= optimistic[:count]).all(axis=1) & is_rival
        is_ahead &= (finals[:, :count] < optimistic[:count]).any(axis=1)
        needed = _RIVALS if count == 1 and len(curves.lengths) >= _RIVALS else 1
        return bool(np.isposinf(optimistic[0]) or is_ahead.sum() >= needed)
