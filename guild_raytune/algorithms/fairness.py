"""What every built-in scheduler asks before it prunes a trial."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from guild_raytune.algorithms.curves import Array, Curves
from guild_raytune.algorithms.history import Entry, History
from guild_raytune.algorithms.scheduler import RUNGS
from guild_raytune.algorithms.trends import Trends
from guild_raytune.core.results import Result
from guild_raytune.core.rule import FOLDS, LAST

_LEAST_SAVING = 0.5  # seconds. A script that does not wait would be done before it is stopped.
_NOISES = 3  # deviations of one value, since both are noisy and the leader may be lucky
_LEAST_RUNGS, _OVERFITTING = 7, 0.1  # the share of its gain that a curve has lost again at its end
_WINNERS = 3
_LEAST_FOR_TREND = 4  # steps, where the length is known
_UNKNOWN_SHARE = 1 / 16  # at most, of a length that is not known
_LEAST_FOR_RANKS, _LEAST_CORRELATION = 6, 0.2


class Fairness:
    def __init__(self, history: History) -> None:
        self._history = history
        self.curves = Curves(history)
        self._trends = Trends(history, self.curves)
        self._too_early = _too_early(history.earlier) if history.earlier else (0, 0.0)
        self._withheld: dict[Entry, list[Result]] = {}
        self._given: dict[Entry, int] = {}

    def may_prune(self, entry: Entry) -> bool:
        """Not on a value from before training, nor a trial whose training is all but over."""
        self.curves.refresh()
        if entry.has_led or (entry.steps == 1 and entry.may_start_untrained):
            return False
        if self._leader_overfits() or self._history.plan.is_baseline(entry.flags):
            return False
        if entry.is_past_first_fold or (FOLDS in self._history.rule.names and entry.steps == 1):
            return False
        share, (early_steps, early_share) = self.curves.axis.share(entry), self._too_early
        if share is None and entry.steps <= early_steps:
            return False
        if share and share <= early_share:
            return False
        if share is None:
            return entry.reported_steps == entry.steps or bool(self.curves.completed)
        share *= entry.reported_steps / entry.steps
        if math.isclose(share, 1) or (share > 1 and entry.reported_steps > entry.steps):
            return False
        return entry.waits or share > 1 or entry.pace * (entry.steps / share) > _LEAST_SAVING

    def _leader_overfits(self) -> bool:
        """Then the last values favour slow starters, and no early value tells the winner."""
        curves, rule = self.curves, self._history.rule
        if rule.name != LAST or not curves.completed or not self._history.plan.goals.is_plain:
            return False
        row = int(np.nanargmin(curves.final[:, 0]))
        values, final = curves.values[row, :, 0], curves.final[row, 0]
        if len(values := values[np.isfinite(values)]) < _LEAST_RUNGS or not np.isfinite(final):
            return False
        lost, gained = final - values.min(), values[0] - values.min()
        return bool(lost > max(_OVERFITTING * gained, 2 * _NOISES * curves.noise(0)))

    def is_clearly_behind(self, entry: Entry) -> bool:
        """Whether its gap to the leader is beyond the noise, at a rung that has not misled."""
        if FOLDS in self._history.rule.names:  # one fold is too little, and `racing` takes more
            return False
        curves = self.curves
        row = curves.rows[entry]
        if not self._history.plan.goals.is_plain or (rung := curves.reached[row]) < 0:
            return True
        column = curves.values[:, rung, 0]
        if not np.isfinite(column[row]):
            return True
        rivals = column[list(curves.completed)] if curves.axis.may_be_further(entry) else column
        gap = column[row] - np.nanmin(rivals, initial=np.inf)
        if gap <= _NOISES * curves.noise(rung):
            return False
        return self._foretells(column) and not self.may_catch_up(entry)

    def may_catch_up(self, entry: Entry) -> bool:
        """Whether a trend in the flags speaks for it, or its own curve leads to the best value so
        far, as that of a slow learner may."""
        curves = self.curves
        if not self._history.plan.goals.is_plain or not math.isfinite(entry.curve[-1]):
            return False
        if self._trends.is_the_test(entry):
            return True
        share = curves.axis.sure_share(entry)
        if entry.steps == 1:
            return not share
        if share and entry.steps < _LEAST_FOR_TREND:
            return False
        if not share:
            share = min(_UNKNOWN_SHARE, entry.steps / RUNGS[curves.values.shape[1]])
        others = (e.curve[-1] for e in self._history.running.values() if e.steps and e is not entry)
        best = np.nanmin([np.inf, *curves.final[:, 0], *others])
        return bool(_trend(np.array(entry.curve), share) < best)

    def may_yet_meet(self, entry: Entry) -> bool:
        """Whether it still improves enough to meet the requirements, as an accuracy may."""
        width = self._history.width
        margins = np.array(entry.curve[width - 1 :: width])
        if len(margins := margins[np.isfinite(margins)]) < 2:
            return True
        share = min(self.curves.axis.share(entry) or _UNKNOWN_SHARE, 1)
        # A coarse metric stalls now and then, so it is granted a part of its gain so far again.
        after_a_stall = margins.min() - (1 - share) * (margins[0] - margins.min())
        return bool(min(_trend(margins, share), after_a_stall) <= 0)

    def _foretells(self, column: Array) -> bool:
        finals = self.curves.final[:, 0]
        known = np.isfinite(finals) & np.isfinite(column)
        if known.sum() < _LEAST_FOR_RANKS:
            return True
        early, late = (each[known].argsort().argsort() for each in (column, finals))
        return bool(np.corrcoef(early, late)[0, 1] > -_LEAST_CORRELATION)

    def placed(self, entry: Entry, results: Sequence[Result]) -> list[Result]:
        """Those results with their positions as their steps, one for each whole position. They
        are withheld until the trial can be compared."""
        self.curves.refresh()
        waiting = [*self._withheld.pop(entry, ()), *results]
        if not waiting:
            return []
        if (positions := self.curves.axis.positions(entry, waiting[0].step - 1)) is None:
            self._withheld[entry] = waiting
            return []
        given = []
        for result, position in zip(waiting, positions.astype(int).tolist(), strict=False):
            if position > self._given.get(entry, 0):
                self._given[entry] = position
                given.append(replace(result, step=position))
        return given


def _too_early(earlier: History) -> tuple[int, float]:
    """The steps, and their share of a training, up to which the winners of another search were
    behind most of its trials."""
    curves = Curves(earlier)
    curves.refresh()
    winners = np.argsort(curves.final[:, 0])[:_WINNERS]
    if len(curves.completed) < 2 * _WINNERS:
        return 0, 0
    values, best = curves.values[:, :, 0], earlier.entries[winners[0]]
    ahead = np.median([(values < values[row]).sum(axis=0) for row in winners], axis=0)
    if not len(rungs := np.flatnonzero(ahead >= len(values) / 2)):
        return 0, 0
    positions = curves.axis.positions(best)
    steps = 0 if positions is None else int(np.searchsorted(positions, RUNGS[rungs[-1] + 1]))
    return steps, steps / max(best.steps, 1)


def _trend(losses: Array, share: float) -> float:
    """Where a curve would end that has done this share of its length. Its gain is taken to change
    by the same factor each time that its steps double, which is so for a power law."""
    steps, lowest = np.arange(1, len(losses) + 1), np.fmin.accumulate(losses)
    first, middle, last = np.interp(len(losses) / np.array([4, 2, 1]), steps, lowest).tolist()
    gain, before = middle - last, first - middle
    factor = min(gain / before, 2) if before > 0 else 2  # that of a straight line
    doublings = math.ceil(-math.log2(share))
    return float(last - gain * sum(factor**n for n in range(1, doublings + 1)))
