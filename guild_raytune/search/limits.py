"""Tells when a trial, or the whole search, has had what it may have."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from guild_raytune.core.options import Options
from guild_raytune.search.trial import Trial


class Clock(Protocol):
    def time(self) -> float:
        """The wall clock."""

    def monotonic(self) -> float:
        """It stands still while the search is suspended."""


class Limits:
    def __init__(self, options: Options, clock: Clock) -> None:
        self._options, self._clock = options, clock
        self._began, self._offset = clock.monotonic(), clock.time() - clock.monotonic()

    def timed_out(self, running: Sequence[Trial]) -> Iterator[Trial]:
        now = self._clock.time()
        offset, self._offset = self._offset, now - self._clock.monotonic()
        timeout, suspended = self._options.trial_timeout, self._offset - offset
        for trial in running:
            if abs(suspended) > 0.5:
                trial.suspend(suspended)
            if timeout and trial.data.seconds(now) > timeout:
                yield trial

    @property
    def reached(self) -> str | None:
        """The option that ends the search now."""
        budget = self._options.time_budget
        return "time-budget" if budget and self._clock.monotonic() - self._began > budget else None
