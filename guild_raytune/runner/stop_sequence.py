"""How a trial is ended before it is done: asked if it can be, then signalled, then killed."""

import math
import signal
import time
from collections.abc import Iterator

from guild_raytune.core.states import StopReason

CLEAN_STOP_SECONDS = 300  # for a script whose training was asked to stop, to test and save
WIND_DOWN_SECONDS = 30  # for any other script at `max-steps`, to save and exit
SIGNAL_SECONDS = 5  # from SIGTERM to SIGKILL
HURRIED_SECONDS = 2  # the same, when `guild stop` is waiting


class StopSequence:
    def __init__(self, wind_down: float | None) -> None:
        self._wind_down = wind_down
        self._at_limit_since: float | None = None
        self.reason: StopReason | None = None  # the first one given
        self._is_hurried = False
        self._signals: list[tuple[float, int]] = []
        self._signalled_at = -math.inf

    def is_wound_down(self) -> bool:
        """Whether a trial at `max-steps` has had its time to save, counted from the first call."""
        self._at_limit_since = self._at_limit_since or time.monotonic()
        return time.monotonic() - self._at_limit_since > (self._wind_down or WIND_DOWN_SECONDS)

    def order(self, reason: StopReason, can_be_asked: bool) -> bool:
        """Returns whether the trial is to be asked now. Only a hurry changes an earlier order."""
        hurried = reason.is_hurried
        if self.reason and (self._is_hurried or not hurried):
            return False
        self.reason, self._is_hurried = self.reason or reason, hurried
        asked = can_be_asked and reason in (StopReason.PRUNE, StopReason.MAX_STEPS)
        first = time.monotonic()
        if asked and reason == StopReason.MAX_STEPS and self._wind_down:
            first += self._wind_down
        elif asked:
            first += CLEAN_STOP_SECONDS
        last = first + (HURRIED_SECONDS if hurried else SIGNAL_SECONDS)
        self._signals = [(first, signal.SIGTERM), (last, signal.SIGKILL)]
        return asked

    def due_signals(self) -> Iterator[int]:
        while self._signals and time.monotonic() >= self._signals[0][0]:
            self._signalled_at = time.monotonic()
            yield self._signals.pop(0)[1]

    @property
    def has_just_signalled(self) -> bool:
        """If so, a trial that waits for the scheduler could still take a step before the signal."""
        return time.monotonic() - self._signalled_at < 0.1
