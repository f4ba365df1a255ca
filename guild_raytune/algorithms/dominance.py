"""Gives a scheduler that knows one loss a single number for several objectives and requirements."""

import bisect
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from guild_raytune.algorithms.curves import Curves
from guild_raytune.algorithms.history import Entry, History
from guild_raytune.algorithms.scheduler import RUNGS
from guild_raytune.core.results import Result

WORST = 1e100  # in place of NaN and infinity, which no scheduler compares sensibly


class Dominance:
    def __init__(self, history: History, curves: Curves) -> None:
        self._goals = history.plan.goals
        self._curves = curves
        self._rungs: dict[Entry, int] = {}
        self._shares: dict[Entry, float] = {}

    def loss(self, entry: Entry, result: Result) -> float:
        """With one objective, its loss. Otherwise the share of trials that were ahead of it on
        everything at the last rung, so that no scheduler stops a trial that leads on anything."""
        if math.isinf(loss := self._goals.losses(result.metrics)[0]):
            return WORST
        if self._goals.is_plain:
            return loss
        self._curves.refresh()
        row = self._curves.rows[entry]
        rung = min(bisect.bisect_right(RUNGS, result.step) - 1, self._curves.reached[row])
        if rung >= 0 and rung != self._rungs.get(entry):
            self._rungs[entry] = rung
            ahead = _dominators(self._curves, row, rung)
            arrived = ~np.isnan(self._curves.values[:, rung, 0])
            self._shares[entry] = ahead.sum() / max(1, arrived.sum())
        return self._shares.get(entry, 0)


def _dominators(curves: Curves, row: int, rung: int) -> NDArray[np.bool_]:
    """Which rows beat that row on an objective at that rung, and are behind it on none.

    One that misses a requirement by more does not count. If the row itself misses one and has not
    come nearer since the last rung, every row that is nearer counts.
    """
    values = curves.values[:, rung]
    losses, own = values[:, : curves.objectives], values[row, : curves.objectives]
    ahead: Any = (losses <= own).all(axis=1) & (losses < own).any(axis=1)
    ahead[list(curves.failed)] = False
    if values.shape[1] == curves.objectives:
        return ahead
    margins = values[:, -1]
    misses = np.maximum(np.nan_to_num(margins, nan=0, posinf=np.inf), 0)
    ahead &= (misses <= misses[row]) & ~(curves.final[:, -1] > 0)
    is_stuck = rung > 0 and 0 < curves.values[row, rung - 1, -1] <= margins[row]
    return ahead | (margins < margins[row]) if is_stuck else ahead
