"""Tells when a trial, or the whole search, has had what it may have."""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from guild_raytune.algorithms.scheduler import Budget
from guild_raytune.core.states import State
from guild_raytune.plan.plan import Plan
from guild_raytune.search.standings import Standings
from guild_raytune.search.trial import Trial
from guild_raytune.search.trial_state import TrialData

JOB_TIME = "job-time"  # the one limit that is no option
_ENDING_SECONDS = 10  # for the search to end in good order before its job is killed


class Clock(Protocol):
    def time(self) -> float:
        """The wall clock."""

    def monotonic(self) -> float:
        """It stands still while the search is suspended."""


@dataclass(frozen=True)
class JobTime:
    """The seconds that the search ran before its job was requeued, and those that the job has."""

    spent: float = 0
    left: Callable[[], float] = lambda: math.inf


class Limits:
    def __init__(self, plan: Plan, clock: Clock, standings: Standings, job: JobTime) -> None:
        self._plan, self._clock, self._standings, self._job = plan, clock, standings, job
        self._began, self._offset = clock.monotonic() - job.spent, clock.time() - clock.monotonic()
        self._needed: dict[str, float] = {}  # the seconds that each trial took to finish or save
        self._longest = 0.0  # which spares a large search the median until its job is near its end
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
        """The limit that ends the search now, with its running trials."""
        best, target = self._standings.best, self._plan.options.target
        goal = -math.inf if target is None else self._plan.objective.loss(target)
        if best and not best.is_partial and best.loss <= goal:
            return "target"
        if self.left.seconds < 0:
            return "time-budget"
        return JOB_TIME if self._job_seconds < 0 else None

    @property
    def _job_seconds(self) -> float:
        """A job that outlasts the time budget is no limit."""
        seconds = self._job.left() - _ENDING_SECONDS
        return seconds if seconds < self.left.seconds else math.inf

    def observe(self, trial: TrialData) -> None:
        if (seconds := _seconds_to_finish_or_save(trial)) is not None:
            self._needed[trial.id], self._longest = seconds, max(seconds, self._longest)

    @property
    def is_too_late(self) -> bool:
        """Whether the job would end before a typical trial could finish or save."""
        seconds = self._job_seconds
        return seconds < self._longest and seconds < statistics.median(self._needed.values() or [0])

    def forbids_new(self, begun: int) -> str | None:
        """The option that lets no further configuration begin. Those that have begun go on."""
        if self.steps_left <= begun:
            return "step-budget"
        is_patient = self._standings.without_better < (self._plan.options.patience or math.inf)
        return self.reached or (None if is_patient else "patience")


def _seconds_to_finish_or_save(trial: TrialData) -> float | None:
    """From the start of an attempt. None if the trial has done neither."""
    for attempt in reversed(trial.attempts):
        if "saved_after" in attempt:
            return attempt["saved_after"]
    if not trial.attempts or not (ended := trial.attempts[-1]["ended"]):
        return None
    if trial.attempts[-1].get("step"):  # it resumes from its own files, perhaps after any step
        return trial.seconds(ended) / max(1, trial.steps)
    if trial.state == State.COMPLETED:
        return trial.seconds(ended) - trial.seconds(trial.attempts[-1]["started"])
    return None
