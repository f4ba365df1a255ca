"""Where each step of each configuration lies on one axis, so that like is compared with like.

A position is a share of the trial's own length, in the steps of the first trial whose length was
known. So where all trials are alike, step 3 is at position 3.
"""

import math

import numpy as np
from numpy.typing import NDArray

from guild_raytune.algorithms.history import Entry, History
from guild_raytune.algorithms.lengths import Lengths
from guild_raytune.core.states import State

_STEPS = ""  # the counter that every trial has
_LEAST_PATIENCE = 3


class Axis:
    def __init__(self, history: History) -> None:
        self._history, self._changed = history, history.watch()
        self.counter: str | None = None
        self._unusable: set[str] = set()  # since some trial lacks it, or it has not gone up
        self._completed: dict[Entry, None] = {}
        self._space = history.plan.space
        self._lengths = Lengths(self._space)
        self._steps: float | None = None  # of a whole training, on this axis
        self._unit: float | None = None  # the count of one step, while lengths are not needed
        self._has_waited = False
        self.version = 0  # it changes when positions that it has given do

    def refresh(self) -> None:
        changed = [entry for entry in self._changed if entry.steps]
        self._changed.clear()
        if self._space is not self._history.plan.space:
            self._space = self._history.plan.space
            self._learn_anew()
        for entry in changed:
            self._choose_counter(entry)
        for entry in changed:
            if entry.state == State.COMPLETED and entry not in self._completed:
                self._completed[entry] = None
                self._learn(entry)
                self._look_for_patience(entry)
        if changed and self._completed and self._lengths.may_follow_a_word:
            self._learn_from_stated()

    def _learn_from_stated(self) -> None:
        """A trial that states the length of a completed one need not complete to show that."""
        if not (stated := next(iter(self._completed)).lengths):
            return
        for entry in self._history.entries:
            if entry.lengths != stated:
                continue
            if self._lengths.add_alike(self._history.plan.in_full(entry.flags)):
                self.version += 1

    def _look_for_patience(self, entry: Entry) -> None:
        """A trial that ends well after its best step, and short of any length that it stated."""
        if self._has_waited or not self._history.rule.takes_best_step:
            return
        waited = entry.steps - 1 - int(np.argmin(entry.curve[:: self._history.width]))
        stated = entry.lengths.get(self.counter or _STEPS, math.inf)
        if waited >= _LEAST_PATIENCE and self._counts(entry)[-1] < stated:
            self._has_waited = True
            self.version += 1

    @property
    def has_patience(self) -> bool:
        """Whether trials seem to stop by patience, which several of just the same length do not."""
        return self._has_waited and not self._lengths.are_identical

    @property
    def is_open_ended(self) -> bool:
        """Whether trials are compared at the same count. A count of updates depends on the batch
        size, so one trial that seems to have stopped by patience does not settle that."""
        lengths = self._lengths
        if lengths.are_equal or lengths.are_exact:
            return False
        return lengths.are_unrelated or (self.has_patience and self.counter in (_STEPS, "epoch"))

    def _choose_counter(self, entry: Entry) -> None:
        """The coarsest that goes up with each step, or the one that the user has named."""
        if self.counter is not None and (self.counter == _STEPS or self.counter in entry.counts):
            return
        self._unusable.add(self.counter or _STEPS)
        self.counter = next((name for name in entry.counts if name not in self._unusable), _STEPS)
        self._learn_anew()

    def _learn_anew(self) -> None:
        self._lengths, self._steps, self._unit = Lengths(self._space), None, None
        self.version += 1
        for each in self._completed:
            self._learn(each)

    def _learn(self, entry: Entry) -> None:
        if self._lengths.add(self._history.plan.in_full(entry.flags), self._counts(entry)[-1]):
            self.version += 1

    def _counts(self, entry: Entry, start: int = 0) -> NDArray[np.float64]:
        """Of its steps from that one on. A count from 0 is moved up by one step."""
        if counts := entry.counts.get(self.counter or _STEPS):
            return np.array(counts[start:]) + self._offset(entry)
        return np.arange(start + 1, entry.steps + 1, dtype=np.float64)

    def _offset(self, entry: Entry) -> float:
        counts = entry.counts.get(self.counter or _STEPS)
        if not counts or counts[0]:
            return 0
        return next(filter(None, counts), 1)

    def length(self, entry: Entry) -> float | None:
        """By its counter. None if that is not known before it ends."""
        stated = entry.lengths.get(self.counter or _STEPS)
        if stated and not self._history.rule.takes_best_step:
            return stated
        if self.is_open_ended:
            return None
        if entry in self._completed and not self._lengths.are_equal:
            return float(self._counts(entry)[-1])
        return self._lengths.of(entry.flags) or stated

    def scale(self, entry: Entry) -> float | None:
        """Positions for each unit of its counter. None while it cannot be compared."""
        if not entry.steps:
            return None
        first = entry.counts[self.counter][0] if self.counter in entry.counts else 1
        step = first + self._offset(entry)
        if first == 0 and entry.steps == 1:
            return None
        if length := self.length(entry):
            self._steps = self._steps or max(1, round(length / (self._unit or step)))
            return self._steps / length
        if self._lengths.are_equal or self.is_open_ended:
            self._unit = self._unit or step
            return 1 / self._unit
        return None

    def positions(self, entry: Entry, start: int = 0) -> NDArray[np.float64] | None:
        """Of its steps from that one on."""
        if (scale := self.scale(entry)) is None:
            return None
        return np.round(self._counts(entry, start) * scale, 6)

    def share(self, entry: Entry) -> float | None:
        """Of its length, that it has done."""
        if not entry.steps or not (length := self.length(entry)):
            return None
        counts = entry.counts.get(self.counter or _STEPS)
        return ((counts[-1] + self._offset(entry)) if counts else entry.steps) / length

    def is_exact(self, entry: Entry) -> bool:
        """Whether its length is stated or follows from one law, and is no estimate."""
        if (self.counter or _STEPS) in entry.lengths:
            return not self._history.rule.takes_best_step
        return self._lengths.are_exact

    def sure_share(self, entry: Entry) -> float | None:
        """Its share, if its length is stated or the completed trials leave no doubt of it."""
        is_stated = (self.counter or _STEPS) in entry.lengths and self.is_exact(entry)
        is_sure = is_stated or (self._lengths.are_certain and not self.has_patience)
        return self.share(entry) if is_sure else None

    def may_be_further(self, entry: Entry) -> bool:
        """Than its positions say. Its length is then the longest of several that are possible,
        which spares the trial itself, but would flatter it as a rival."""
        is_stated = (self.counter or _STEPS) in entry.lengths
        if is_stated or entry in self._completed or self.is_open_ended:
            return False
        return self._lengths.are_ambiguous
