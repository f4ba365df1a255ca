"""Tells when a trial, or the whole search, has had what it may have."""

import math
from collections.abc import Iterator, Sequence
from typing import Protocol

from guild_raytune.algorithms.scheduler import Budget
from guild_raytune.plan.plan import Plan
from guild_raytune.search.standings import Standings
from guild_raytune.search.trial import Trial


class Clock(Protocol):
    def time(self) -> float:
        """The wall clock."""

    def monotonic(self) -> float:
        """It stands still while the search is suspended."""


class Limits:
    def __init__(self, plan: Plan, clock: Clock, standings: Standings) -> None:
        self._plan, self._clock, self._standings = plan, clock, standings
        self._began, self._offset = clock.monotonic(), clock.time() - clock.monotonic()
        self.steps = 0  # of all trials, those before a restart too

    def timed_out(self, running: Sequence[Trial]) -> Iterator[Trial]:
        now = self._clock.time()
        offset, self._offset = self._offset, now - self._clock.monotonic()
        timeout, suspended = self._plan.options.trial_timeout, self._offset - offset
        for trial in running:
            if abs(suspended) > 0.5:
                trial.suspend(suspended)
            if timeout and trial.data.seconds(now) > timeout:
                yield trial

    @property
    def steps_left(self) -> float:
        return (self._plan.options.step_budget or math.inf) - self.steps

    @property
    def left(self) -> Budget:
        options, elapsed = self._plan.options, self._clock.monotonic() - self._began
        seconds, steps = options.time_budget or math.inf, options.step_budget or math.inf
        share = 1 - max(elapsed / seconds, self.steps / steps)
        return Budget(self.steps_left / len(self._plan.members), seconds - elapsed, share)

    @property
    def reached(self) -> str | None:
        """The option that ends the search now, with its running trials."""
        best, target = self._standings.best, self._plan.options.target
        goal = -math.inf if target is None else self._plan.objective.loss(target)
        if best and not best.is_partial and best.loss <= goal:
            return "target"
        return "time-budget" if self.left.seconds < 0 else None

    def forbids_new(self, begun: int) -> str | None:
        """The option that lets no further configuration begin. Those that have begun go on."""
        if self.steps_left <= begun:
            return "step-budget"
        is_patient = self._standings.without_better < (self._plan.options.patience or math.inf)
        return self.reached or (None if is_patient else "patience")
