"""A view of the history as a table: each configuration's curve, at a few positions of the axis."""

import bisect
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from guild_raytune.algorithms.axis import Axis
from guild_raytune.algorithms.history import Entry, History
from guild_raytune.algorithms.scheduler import RUNGS
from guild_raytune.core.rule import KEPT, LAST, MEAN
from guild_raytune.core.states import State

Array = NDArray[np.float64]

_FOR_NOISE = 5  # the best curves, whose noise is that of the search
_FOR_CLOSING = 8  # the best curves, whose last steps are expected of the others
_LEAST_BENDS = 4
_NOISY = 0.02  # the deviation of one value, as a share of the gap between a typical and the best
_FLAT = 6  # deviations of the noise, by which a stretch that is averaged may change
_LEVEL = 2  # the same, between the last two quarters of a curve


class Curves:
    """A row for each configuration. Its numbers are the losses and then the requirements' margin.

    A number is NaN while it is unknown, and infinite if the trial diverged. The first is the best
    so far if trials rank by that, and on a noisy curve the mean since the rung before.
    """

    def __init__(self, history: History, takes: Callable[[Entry], bool] = bool) -> None:
        self._history, self._changed, self._takes = history, history.watch(), takes
        self.axis = Axis(history)
        self._basis = self.axis.version, history.rule
        self.objectives = len(history.plan.goals.objectives)
        self.rows: dict[Entry, int] = {}
        self.reached: list[int] = []  # the highest rung of each, or -1
        self.completed: set[int] = set()
        self.failed: set[int] = set()
        self.estimates: dict[int, float] = {}  # of those that were dropped after some folds
        self._values = np.full((0, 0, history.width), np.nan)
        self._final = np.full((0, history.width), np.nan)
        self._quarters: dict[int, tuple[float, float]] = {}  # the mean losses of the last two
        self._noise: float | None = None
        self._last_noise = 0.0
        self._noises: dict[Entry, tuple[int, float]] = {}

    @property
    def values(self) -> Array:
        """By row, rung and number."""
        return self._values[: len(self.rows)]

    @property
    def final(self) -> Array:
        """Of those that ran to their end."""
        return self._final[: len(self.rows)]

    def refresh(self) -> None:
        """Reads what has changed in the history."""
        self.axis.refresh()
        if self._basis != (basis := (self.axis.version, self._history.rule)):
            self._basis, self.reached = basis, [-1] * len(self.reached)
            self._values[:] = np.nan
            self._changed.update(dict.fromkeys(self.rows))
        for entry in self._changed:
            if entry in self.rows or self._takes(entry):
                self._read(entry, self._row(entry))
        self._changed.clear()

    def _row(self, entry: Entry) -> int:
        if entry not in self.rows:
            if len(self.rows) == len(self._values):
                self._values, self._final = _grown(self._values, 0), _grown(self._final, 0)
            self.rows[entry] = len(self.rows)
            self.reached.append(-1)
        return self.rows[entry]

    def _read(self, entry: Entry, row: int) -> None:
        if entry.state == State.FAILED:
            self.failed.add(row)
        elif entry.final and entry.state == State.COMPLETED:
            final = self._history.numbers(entry.final)
            self._final[row] = np.nan_to_num(final, nan=np.inf, posinf=np.inf)
            self.completed.add(row)
            if size := entry.steps // 4:
                losses = np.array(entry.curve[:: self._history.width])
                self._quarters[row] = losses[-2 * size : -size].mean(), losses[-size:].mean()
        elif entry.final and not entry.steps:
            self.estimates[row] = self._history.numbers(entry.final)[0]
        last = self.axis.positions(entry, entry.steps - 1)
        if last is None or (top := bisect.bisect_right(RUNGS, last[0]) - 1) <= self.reached[row]:
            return
        positions = self.axis.positions(entry)
        assert positions is not None
        numbers = np.array(entry.curve).reshape(entry.steps, -1)
        while top >= self._values.shape[1]:
            self._values = _grown(self._values, 1)
        for rung in range(self.reached[row] + 1, top + 1):
            # A first step that lies far beyond a rung says nothing of the curve there.
            if positions[0] < RUNGS[rung + 1]:
                self._values[row, rung] = self._at(rung, positions, numbers)
        self.reached[row], self._noise = top, None

    def _at(self, rung: int, positions: Array, numbers: Array) -> Array:
        end = int(np.searchsorted(positions, RUNGS[rung]))
        start = int(np.searchsorted(positions, RUNGS[rung - 1], "right")) if rung else 0
        found, losses = numbers[end].copy(), numbers[: end + 1, 0]
        if not np.isfinite(losses[-1]):
            return found
        if self._history.rule.takes_best_step:
            if KEPT in self._history.rule.names:  # the others may count as they were at that step
                found = np.fmin(found, numbers[np.argmin(losses)])
            losses = np.minimum.accumulate(losses)
            start = end
        # A mean of a falling curve lags, and more so for a trial with more steps.
        is_flat = abs(losses[start] - losses[end]) < _FLAT * self._last_noise
        if start < end and is_flat and np.isfinite(losses[start:]).all():
            found[0] = losses[start:].mean()
        elif end and np.isfinite(losses[-2]):
            found[0] = np.interp(RUNGS[rung], positions[end - 1 : end + 1], losses[-2:])
        return found

    def noise(self, rung: int) -> float:
        """The deviation of a value at that rung, from the curves that have come furthest."""
        if self._history.rule.takes_best_step:
            return 0
        if self._noise is None:
            entries = list(self.rows)
            furthest = np.argsort(self.reached, kind="stable")[-_FOR_NOISE:]
            found = [n for row in furthest if (n := self._noise_of(entries[row])) is not None]
            self._noise = self._last_noise = float(np.median(found)) if found else 0
        averaged = RUNGS[rung] - (RUNGS[rung - 1] if rung else 0)
        return self._noise / averaged**0.5

    def is_mostly_noise(self, rung: int) -> bool:
        """Whether noise makes up more than half of the variance between the trials there."""
        column = self.values[:, rung, 0]
        column = column[np.isfinite(column)]
        return bool(len(column) and column.var() < 2 * self.noise(rung) ** 2)

    def levels(self) -> Array:
        """The final losses with less luck in them: the mean of a curve's second half, if that
        changes by no more than the noise."""
        finals = self.final[:, 0].copy()
        if self._quarters and self._history.rule.name in (LAST, MEAN):
            rows, quarters = np.array([*self._quarters]), np.array([*self._quarters.values()])
            with np.errstate(invalid="ignore"):  # of those that diverged
                is_level = np.ptp(quarters, axis=1) < _LEVEL * self.noise(0)
            finals[rows[is_level]] = quarters[is_level].mean(axis=1)
        return finals

    @property
    def are_noisy(self) -> bool:
        """Whether single values vary so much that a lead may well be luck."""
        finals = self.final[:, 0]
        if self.objectives > 1 or len(finals := finals[np.isfinite(finals)]) < 2:
            return False
        firsts = self.values[:, :1, 0].ravel()
        gap = np.median(np.concatenate([finals, firsts[np.isfinite(firsts)]])) - finals.min()
        return bool(self.noise(0) > _NOISY * gap)

    @property
    def are_mostly_stuck(self) -> bool:
        """Whether most trials end with the same poor value, as where a reward is rarely found."""
        finals = self.final[list(self.completed), 0]
        values, counts = np.unique(finals[np.isfinite(finals)], return_counts=True)
        return len(values) > 1 and bool(counts[1:].max() > len(finals) / 2)

    def closing_steps(self) -> Array:
        """Where any step may be the last: the last two losses of each of the best trials."""
        if not self.axis.is_open_ended or self._history.rule.takes_best_step:
            return np.empty((0, 2))
        entries, width = list(self.rows), self._history.width
        rows = np.argsort(self.final[:, 0])[:_FOR_CLOSING]
        best = (entries[row] for row in rows if row in self.completed)
        ends = np.array([e.curve[-2 * width :: width] for e in best if e.steps > 1]).reshape(-1, 2)
        return ends[np.isfinite(ends).all(axis=1)]

    def _noise_of(self, entry: Entry) -> float | None:
        """A smooth curve keeps bending one way, and a noisy one does not."""
        if entry.steps < _LEAST_BENDS + 2:
            return None
        if self._noises.get(entry, (0, 0))[0] * 1.3 < entry.steps:
            losses = np.array(entry.curve[:: self._history.width][-200:])
            bends = np.diff(losses[np.isfinite(losses)], 2)
            turns = np.mean(bends[1:] * bends[:-1] < 0) if len(bends) >= _LEAST_BENDS else 0
            deviation = float(np.median(np.abs(bends))) / 1.65 if turns > 0.3 else 0
            self._noises[entry] = entry.steps, deviation
        return self._noises[entry][1]


def _grown(table: Array, axis: int) -> Array:
    shape = list(table.shape)
    shape[axis] = 1 if axis else max(64, shape[0])
    return np.concatenate([table, np.full(shape, np.nan)], axis)
