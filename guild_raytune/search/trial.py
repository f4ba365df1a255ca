"""The owner of a trial's state while its search runs. Nothing else assigns to these fields."""

from collections.abc import Iterable

from guild_raytune.core import results
from guild_raytune.core.events import (
    MEMORY_FAULTS,
    Allocation,
    Checkpointed,
    Ended,
    Event,
    Fault,
    Finishing,
    Flags,
    Scalar,
    Scalars,
    State,
    StopReason,
)
from guild_raytune.core.results import Result
from guild_raytune.search import failures, outcome
from guild_raytune.search.outcome import Circumstances, Outcome
from guild_raytune.search.trial_state import TrialData


class Trial:
    def __init__(self, data: TrialData, has_run: bool = False) -> None:
        self.data = data
        self.has_run = has_run  # its Guild run is made when it first starts
        self.allocation: Allocation | None = None
        self.stop_reason: StopReason | None = None
        self.is_finishing = False
        self.concurrency_cap: int | None = None  # the most trials at a time, for lack of memory
        self._is_pruned = False
        self._was_alone = True
        self._losses = 0

    @property
    def id(self) -> str:
        return self.data.id

    @property
    def state(self) -> State:
        return self.data.state

    @property
    def is_running(self) -> bool:
        """Whether it holds an allocation. Its process may not have started yet."""
        return self.allocation is not None

    @property
    def is_waiting(self) -> bool:
        return not self.is_running and not self.state.final

    def has_work_left(self, max_steps: int | None) -> bool:
        is_at_limit = max_steps and self.data.steps >= max_steps
        return not (self.is_finishing or is_at_limit or self.state.final)

    def begin_attempt(self, allocation: Allocation, running: "list[Trial]") -> None:
        self.allocation, self.has_run, self.is_finishing = allocation, True, False
        self._was_alone = not running
        for other in running:
            other._was_alone = False

    def apply(self, event: Event, now: float) -> list[Result]:
        """Returns the results that the event holds."""
        known, self.data = self.data.metrics, self.data.after(event, now)
        match event:
            case Scalars(scalars):
                found = list(results.collect(dict(known), scalars, self.data.seconds))
                self.is_finishing &= not found  # a script may fit again
                return found
            case Checkpointed():
                self._losses = 0
            case Finishing() | Ended(exit_code=0, stop_reason=None, fault=None):
                self.is_finishing = True
        return []

    def replay(self, scalars: Iterable[Scalar]) -> list[Result]:
        """Takes all the scalars that it had before a restart, and returns their results."""
        self.data = self.data.with_metrics({})
        return self.apply(Scalars(list(scalars)), self.data.stepped or 0)

    def request_stop(self, reason: StopReason) -> StopReason:
        """Returns the reason that holds. That is the first, unless a later one is hurried."""
        self._is_pruned |= reason == StopReason.PRUNE
        if not self.stop_reason or reason.is_hurried:
            self.stop_reason = reason
        return self.stop_reason

    def end_attempt(self, ended: Ended, now: float, retries: int = 0, others: int = 0) -> Outcome:
        """Also ends a trial that is not running. `others` is how many trials still run."""
        known = Circumstances(
            retries,
            self.data.failures,
            self._losses,
            self._was_alone,
            self._is_pruned,
            is_interrupted=self.stop_reason == StopReason.INTERRUPT,
            is_known_error=failures.is_known(self.data, ended.cause),
        )
        decided = outcome.decide(ended, known)
        self._losses += ended.fault == Fault.LOST
        if decided.is_failure and not ended.reset and self.state == State.RUNNING:
            self.data = self.data.with_attempt(cause=ended.cause)
        self.data = self.data.ended(decided, now)
        self.allocation = self.stop_reason = None
        if decided.is_retried and ended.fault in MEMORY_FAULTS:
            self.concurrency_cap = max(1, others)
        return decided

    def suspend(self, seconds: float) -> None:
        self.data = self.data.suspended(seconds)

    def clone(self, source: "Trial", flags: Flags) -> None:
        self.data = self.data.cloned_from(source.data, flags)

    def restore_trained_flags(self) -> bool:
        """If a PBT clone completed and never trained, restore the flags that produced its result.

        Returns whether the flags changed.
        """
        data = self.data
        is_untrained = data.is_at_checkpoint and data.trained_flags != data.flags
        if is_restored := data.state == State.COMPLETED and is_untrained:
            self.data = data.with_flags(data.trained_flags)
        return is_restored
