"""Stops the trials that are unlikely to win, and sees to it that the winner is fully trained."""

import math
import statistics
from collections.abc import Sequence

import numpy as np

from guild_raytune.algorithms.auto.durations import seconds_left
from guild_raytune.algorithms.auto.encoding import may_cost
from guild_raytune.algorithms.auto.forecast import forecasts
from guild_raytune.algorithms.fairness import Fairness
from guild_raytune.algorithms.history import Entry, History
from guild_raytune.algorithms.scheduler import Action, Budget, Hold, Scheduler, Stop
from guild_raytune.core.results import Result

_RIVALS = 2  # that must be ahead, since the best forecast of many is likely to be too good
_SPARED = 0.25  # of those that reach a rung, or one quick leader could keep all from going further
_LEAST_NOISY = 3  # steps, by which a trial is judged where values are noisy
_LEAST_NEED = 0.5  # of its steps so far, for a trial whose end cannot be foreseen
_LOOKING = 0.5  # of a time budget, which may go on finding a configuration that can finish
_SURE_OVERRUN, _LIKELY_OVERRUN = 1.1, 1.3  # of the time left, by a known or an estimated length


class AutoScheduler(Scheduler):
    def __init__(self, history: History) -> None:
        super().__init__(history)
        self._fairness = Fairness(history)
        self._curves = self._fairness.curves
        self._judged: dict[Entry, int] = {}  # the last rung at which each was
        self._lengths: dict[Entry, int] = {}  # the steps of those that have completed
        self._longest = 0

    @property
    def _running(self) -> list[Entry]:
        return list(self._history.running.values())

    @property
    def _length(self) -> float:
        """The steps of a full trial. Until one has ended, guess somewhat more than the longest."""
        if self._lengths:
            return statistics.median(self._lengths.values())
        return self._plan.options.max_steps or 1.25 * self._longest

    def _need(self, entry: Entry) -> float:
        if self._is_open_ended(entry):
            return max(_LEAST_NEED * entry.steps, self._longest - entry.steps)
        share = self._curves.axis.share(entry)
        length = entry.steps / share if share else self._length
        if self._curves.axis.may_be_further(entry) and entry.steps < self._length:
            length = min(length, self._length)  # the longest that is possible would stop it in vain
        return max(1, round(length) - entry.steps)

    def _is_open_ended(self, entry: Entry) -> bool:
        """Whether it stops by patience, or has gone past the length that was expected of it."""
        share = self._curves.axis.share(entry)
        return share > 1 + 1e-9 if share else self._curves.axis.has_patience

    def _is_short_of_steps(self, left: Budget) -> bool:
        """Whether a new configuration could not run to its end."""
        if left.steps == math.inf or not self._longest:
            return False
        needs = [self._need(entry) for entry in self._running]
        return left.steps < self._length + min(needs, default=0) + len(needs)

    def _is_short_of_time(self, left: Budget) -> bool:
        """Whether even the quickest so far would not finish."""
        if left.seconds == math.inf or not self._lengths:
            return False
        return left.seconds < min(entry.final.seconds for entry in self._lengths if entry.final)

    def on_room(self, left: Budget, may_draw: bool) -> list[Action]:
        self._curves.refresh()
        if may_draw and self._is_short_of_time(left):
            return [Hold("time-budget")]
        if may_draw and self._is_short_of_steps(left):
            return [Hold("step-budget")]
        return super().on_room(left, may_draw)

    def on_end(self, entry: Entry) -> list[Action]:
        self._curves.refresh()
        if self._curves.rows[entry] in self._curves.completed and entry.final:
            self._lengths[entry] = entry.final.step
        return []

    def on_restart(self, entry: Entry, results: Sequence[Result]) -> list[Action]:
        self._longest = max(self._longest, entry.steps)
        return self.on_end(entry)

    def on_result(self, entry: Entry, result: Result, left: Budget) -> list[Action]:
        self._longest = max(self._longest, entry.steps)
        if result.step < self._plan.options.grace_period or not self._fairness.may_prune(entry):
            return []
        rung = self._curves.reached[self._curves.rows[entry]]
        is_new_rung, self._judged[entry] = rung > self._judged.get(entry, -1), rung
        if self._is_short_of_steps(left):
            if not self._can_finish(entry, left.steps):
                return [Stop(entry.position, "step-budget")]
            if not self._lengths:
                return []  # it may be the only one that finishes
        if self._runs_out_of_time(entry, left) and self._may_find_quicker(left):
            return [Stop(entry.position, "time-budget")]
        if is_new_rung and self._is_behind(entry, rung) and not self._fairness.may_catch_up(entry):
            return [Stop(entry.position)]
        return []

    def _may_find_quicker(self, left: Budget) -> bool:
        """If no configuration can finish, one that is cut short is better than none."""
        if self._lengths:
            return True
        has_more = self._history.counted < self._plan.configurations
        costs_vary = any(map(may_cost, self._plan.space.dimensions.values()))
        return has_more and costs_vary and left.share > 1 - _LOOKING

    def _runs_out_of_time(self, entry: Entry, left: Budget) -> bool:
        if left.seconds == math.inf or not (share := self._curves.axis.share(entry)):
            return False
        if entry.steps == 1:
            return False  # its start may have taken nearly all of that step
        margin = _SURE_OVERRUN if self._curves.axis.is_exact(entry) else _LIKELY_OVERRUN
        return seconds_left(entry, share) > margin * left.seconds

    def _can_finish(self, entry: Entry, steps: float) -> bool:
        """Whether the steps left let it finish, after the more promising trials have finished."""
        curves, running = self._curves, self._running
        if steps > sum(map(self._need, running)) + len(running):
            return True
        first, *others = forecasts(curves)
        finals = np.nan_to_num(first.finals, nan=np.inf)
        if len(others) == curves.objectives:
            finals[others[-1].finals > others[-1].bound] = np.inf
        order = sorted(running, key=lambda each: (finals[curves.rows[each]], -each.steps))
        if self._history.rule.takes_best_step and self._lengths:
            order.sort(key=self._lead_so_far)
        if order == [entry] and not self._lengths:
            return True  # its length is a guess, and there is no other winner
        left = steps
        for other in order:
            # Those that are to be stopped each report one more step first.
            reserve = len(order) - 1 if left < steps else 0
            fits = self._need(other) + reserve <= left
            if self._is_open_ended(other) and (other is order[0] or self._only_waits(other)):
                fits = True  # it may end at any step
            if other is entry:
                return fits
            if fits:
                left -= self._need(other)
        return True

    def _only_waits(self, entry: Entry) -> bool:
        """Whether it would win with an earlier step, and so may just be running out of patience."""
        if not (self._history.rule.takes_best_step and self._lengths and self._lead_so_far(entry)):
            return False
        losses = entry.curve[:: self._history.width]
        return losses[-1] > min(losses)

    def _lead_so_far(self, entry: Entry) -> float:
        """Below 0 if its best step beats every completed trial, which no forecast can outweigh."""
        lowest = min(entry.curve[:: self._history.width], default=math.inf)
        return float(np.fmin(0, lowest - np.nanmin(self._curves.final[:, 0])))

    def _is_behind(self, entry: Entry, rung: int) -> bool:
        """Whether others would beat it on everything, even if its forecast errs against it."""
        curves = self._curves
        if not (rung or curves.completed):
            return False  # a first report may be of the untrained model
        is_early = entry.steps < _LEAST_NOISY and curves.are_noisy
        if (is_early or curves.is_mostly_noise(rung)) and math.isfinite(entry.curve[-1]):
            return False
        row, expected = curves.rows[entry], forecasts(curves)
        finals = np.stack([each.finals for each in expected], axis=1)
        optimistic = finals[row] - np.array([each.errors[rung] for each in expected])
        # A pruned trial is no rival. It may have led a warm-up, and would then stop all others.
        is_rival, count = ~np.isnan(curves.final[:, 0]), curves.objectives
        running = [curves.rows[e] for e in self._running if not curves.axis.may_be_further(e)]
        is_rival[running] = ~np.isnan(curves.values[running, rung, 0])
        if len(expected) > count:
            margins, bound = finals[:, -1], expected[-1].bound
            is_nearer = is_rival & (margins < optimistic[-1])
            will_miss = curves.completed and optimistic[-1] > bound and is_nearer.any()
            if will_miss and not self._fairness.may_yet_meet(entry):
                return True
            is_rival &= margins <= bound
        if count == 1 and self._is_near_the_top(row, rung):
            return False
        is_ahead = (finals[:, :count] <= optimistic[:count]).all(axis=1) & is_rival
        is_ahead &= (finals[:, :count] < optimistic[:count]).any(axis=1)
        needed = _RIVALS if count == 1 and len(curves.completed) >= _RIVALS else 1
        return bool(np.isposinf(optimistic[0]) or is_ahead.sum() >= needed)

    def _is_near_the_top(self, row: int, rung: int) -> bool:
        column = self._curves.values[:, rung, 0]
        place = np.count_nonzero(column <= column[row])
        return bool(0 < place <= _SPARED * np.count_nonzero(~np.isnan(column)))
