"""The learning curves of a search's configurations, kept at a few steps each."""

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from guild_raytune.algorithms.scheduler import RUNGS
from guild_raytune.core.goals import Goals
from guild_raytune.core.results import Result

Array = NDArray[np.float64]

_COLUMNS = {step: column for column, step in enumerate(RUNGS)}


class Curves:
    """A row for each configuration. Its entries are the losses and then the requirements' margin.

    An entry is NaN while it is unknown, and infinite if the trial diverged.
    """

    def __init__(self, goals: Goals, rank_by: str) -> None:
        self._goals, self._keeps_best = goals, rank_by == "best"
        self.objectives = len(goals.objectives)
        self.rows: dict[Hashable, int] = {}
        self.steps: list[int] = []  # how far each has come
        self.lengths: list[int] = []  # of those that ran to their end
        self.failed: set[int] = set()
        width = self.objectives + bool(goals.requirements)
        self._values = np.full((0, 0, width), np.nan)
        self._latest, self._final = np.full((2, 0, width), np.nan)

    @property
    def values(self) -> Array:
        """By row, rung and entry."""
        return self._values[: len(self.rows)]

    @property
    def latest(self) -> Array:
        return self._latest[: len(self.rows)]

    @property
    def final(self) -> Array:
        """Of those that ran to their end."""
        return self._final[: len(self.rows)]

    def row(self, key: Hashable) -> int:
        if key not in self.rows:
            if len(self.rows) == len(self._values):
                tables = self._values, self._latest, self._final
                self._values, self._latest, self._final = (_grown(each, 0) for each in tables)
            self.rows[key] = len(self.rows)
            self.steps.append(0)
        return self.rows[key]

    def add(self, key: Hashable, result: Result) -> int | None:
        """Returns the rung, if the step is one."""
        row, entries = self.row(key), self._entries(result)
        if self._keeps_best and np.isfinite(entries[0]):
            entries[0] = np.fmin(entries[0], self._latest[row, 0])
        self.steps[row], self._latest[row] = result.step, entries
        if (rung := _COLUMNS.get(result.step)) is not None:
            while rung >= self._values.shape[1]:
                self._values = _grown(self._values, 1)
            self._values[row, rung] = entries
        return rung

    def end(self, key: Hashable, result: Result | None) -> None:
        row = self.row(key)
        if result is None:
            self.failed.add(row)
        elif not result.is_partial:
            entries = np.nan_to_num(self._entries(result), nan=np.inf, posinf=np.inf)
            self._latest[row] = self._final[row] = entries
            self.lengths.append(result.step)

    def _entries(self, result: Result) -> list[float]:
        goals, metrics = self._goals, result.metrics
        return goals.losses(metrics) + ([goals.margin(metrics)] if goals.requirements else [])


def _grown(table: Array, axis: int) -> Array:
    shape = list(table.shape)
    shape[axis] = 1 if axis else max(64, shape[0])
    return np.concatenate([table, np.full(shape, np.nan)], axis)
