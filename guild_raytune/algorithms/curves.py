"""A view of the history as a table: each configuration's curve, at a few steps."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from guild_raytune.algorithms.history import Entry, History
from guild_raytune.algorithms.scheduler import RUNGS
from guild_raytune.core.states import State

Array = NDArray[np.float64]
COLUMNS = {step: column for column, step in enumerate(RUNGS)}


class Curves:
    """A row for each configuration. Its numbers are the losses and then the requirements' margin.

    A number is NaN while it is unknown, and infinite if the trial diverged.
    """

    def __init__(self, history: History, takes: Callable[[Entry], bool]) -> None:
        self._history, self._changed, self._takes = history, history.watch(), takes
        self._keeps_best = history.rule.takes_best_step
        self.objectives = len(history.plan.goals.objectives)
        self.rows: dict[Entry, int] = {}
        self.steps: list[int] = []  # how far each has come
        self.lengths: dict[int, int] = {}  # of the rows that ran to their end
        self.failed: set[int] = set()
        self._values = np.full((0, 0, history.width), np.nan)
        self._latest, self._final = np.full((2, 0, history.width), np.nan)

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
        if self._keeps_best != self._history.rule.takes_best_step:
            self._keeps_best, self.steps = not self._keeps_best, [0] * len(self.steps)
            self._latest[:] = np.nan
            self._changed.update(dict.fromkeys(self.rows))
        for entry in self._changed:
            if entry in self.rows or self._takes(entry):
                self._read(entry, self._row(entry))
        self._changed.clear()

    def _row(self, entry: Entry) -> int:
        if entry not in self.rows:
            if len(self.rows) == len(self._values):
                tables = self._values, self._latest, self._final
                self._values, self._latest, self._final = (_grown(each, 0) for each in tables)
            self.rows[entry] = len(self.rows)
            self.steps.append(0)
        return self.rows[entry]

    def _read(self, entry: Entry, row: int) -> None:
        width = self._history.width
        for step in range(self.steps[row] + 1, entry.steps + 1):
            numbers = entry.curve[(step - 1) * width : step * width]
            if self._keeps_best and np.isfinite(numbers[0]):
                numbers[0] = np.fmin(numbers[0], self._latest[row, 0])
            self._latest[row] = numbers
            if (rung := COLUMNS.get(step)) is not None:
                while rung >= self._values.shape[1]:
                    self._values = _grown(self._values, 1)
                self._values[row, rung] = numbers
        self.steps[row] = entry.steps
        if entry.state == State.FAILED:
            self.failed.add(row)
        elif entry.final and entry.state == State.COMPLETED:
            final = self._history.numbers(entry.final)
            self._final[row] = np.nan_to_num(final, nan=np.inf, posinf=np.inf)
            self.lengths[row] = entry.final.step


def _grown(table: Array, axis: int) -> Array:
    shape = list(table.shape)
    shape[axis] = 1 if axis else max(64, shape[0])
    return np.concatenate([table, np.full(shape, np.nan)], axis)
