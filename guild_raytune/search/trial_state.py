"""The state of a trial, and every way in which it can change.

The state is immutable. So listeners, which may work on other threads, can keep it and cannot
change it.
"""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from guild_raytune.core.events import (
    Allocation,
    Checkpointed,
    CutBy,
    Event,
    Flags,
    Objective,
    Progress,
    Reset,
    Resumed,
    Rewound,
    Scalars,
    SourceChosen,
    Started,
    State,
    Uploaded,
)
from guild_raytune.search.outcome import Outcome


@dataclass(frozen=True)
class TrialData:
    """docs/run-format.md describes most of these fields, which trial.json stores."""

    id: str  # of its Guild run
    position: int
    flags: Flags
    objective: Objective
    member: int = 0
    origin: str | None = None
    state: State = State.WAITING
    message: str = ""
    cause: str = ""
    cut_by: CutBy | None = None
    source: str | None = None
    progress: Progress = Progress()
    metrics: dict[str, float] = field(default_factory=dict)  # the last value of each
    stepped: float | None = None  # the time of its last step
    saved: Progress | None = None  # at its last checkpoint
    reset: Reset | None = None  # for its next attempt
    failures: int = 0
    attempts: tuple[dict[str, Any], ...] = ()
    changes: tuple[dict[str, Any], ...] = ()

    @property
    def short_id(self) -> str:
        return self.id[:8]

    @property
    def steps(self) -> int:
        return self.progress.steps

    @property
    def is_at_checkpoint(self) -> bool:
        return self.saved is not None and self.saved.steps == self.steps

    @property
    def trained_flags(self) -> Flags:
        """The flags that led to its checkpoint. A new PBT clone has not trained with its own."""
        last = self.changes[-1] if self.changes else {}
        is_new_clone = last.get("copied") and self.saved and last["step"] == self.saved.steps
        return last["inherited"] if is_new_clone else self.flags

    def seconds(self, now: float) -> float:
        """How long it had run by then, over all attempts."""
        return sum(
            max(0, min(each["ended"] or now, now) - each["started"] - each.get("suspended", 0))
            for each in self.attempts
        )

    def value(self, rank_by: str) -> float | None:
        """What it is ranked by. None if its last value is missing or not finite."""
        last = self.progress.last
        if last is None or not math.isfinite(last):
            return None
        return self.progress.best if rank_by == "best" else last

    @property
    def is_cancelled(self) -> bool:
        """Whether a person or a signal ended it, which says nothing about its flags."""
        return self.cut_by == CutBy.OUTSIDE or (self.state == State.TERMINATED and not self.cut_by)

    @property
    def can_go_on(self) -> bool:
        """Now, or after a restart."""
        return not self.restarted(retries_failed=True).state.final

    @property
    def has_lost_files(self) -> bool:
        """Whether an attempt ended on another node before all its files had been sent back."""
        return any(each.get("uploading") and each["ended"] for each in self.attempts)

    def describe_start(self) -> str:
        """Where its attempt begins, in words."""
        if self.saved:
            return f"from its checkpoint at step {self.steps}"
        if self.steps:
            return f"from its own files at step {self.steps}"
        return "from the start, since it has no checkpoint"

    def is_resized(self, allocation: Allocation) -> bool:
        """Whether that has another size than its last attempt's."""
        return any(
            self.attempts[-1][n] != getattr(allocation, n) for n in ("cpus", "gpus", "workers")
        )

    def after(self, event: Event, now: float) -> "TrialData":
        match event:
            case Rewound(progress, has_checkpoint):
                data = self._without_last_change() if event.is_clone_undone else self
                saved = progress if has_checkpoint else None
                return replace(data, progress=progress, saved=saved, metrics=event.metrics)
            case Resumed(progress, metrics):
                data = self.with_attempt(step=progress.steps)
                return replace(data, progress=progress, metrics=metrics)
            case Uploaded() if self.attempts:
                return self.with_attempt(uploading=False)
            case Started(node, allocation, forked):
                attempt = {"started": now, "ended": None, "node": node, "forked": forked}
                if event.uploads:
                    attempt["uploading"] = True
                attempts = (*self.attempts, attempt | {"step": self.steps} | asdict(allocation))
                return replace(self, state=State.RUNNING, message="", attempts=attempts)
            case Scalars(scalars):
                metrics = self.metrics | {scalar.name: scalar.value for scalar in scalars}
                progress = self.progress.after(scalars, self.objective)
                stepped = self.stepped if progress.steps == self.steps else now
                return replace(self, progress=progress, metrics=metrics, stepped=stepped)
            case SourceChosen(source):
                return replace(self, source=source.name)
            case Checkpointed():
                return replace(self, saved=self.progress)
        return self

    def ended(self, outcome: Outcome, now: float) -> "TrialData":
        is_open = self.attempts and self.attempts[-1]["ended"] is None
        closed = self.with_attempt(ended=now) if is_open else self
        return replace(
            closed,
            state=outcome.state,
            message=outcome.message,
            cause=outcome.cause,
            cut_by=outcome.cut_by,
            reset=outcome.reset,
            failures=self.failures + outcome.is_failure,
        )

    def restarted(self, retries_failed: bool) -> "TrialData":
        """As a restart of its search takes it up."""
        is_retried = retries_failed and self.state == State.FAILED
        if self.cut_by == CutBy.OUTSIDE or is_retried or self.state == State.INTERRUPTED:
            failures = 0 if self.state.final else self.failures
            fresh = replace(self, message="", cause="", cut_by=None, failures=failures)
            return replace(fresh, state=State.INTERRUPTED)
        return self

    def suspended(self, seconds: float) -> "TrialData":
        if self.state != State.RUNNING:
            return self
        return self.with_attempt(suspended=self.attempts[-1].get("suspended", 0) + seconds)

    def interrupted(self) -> "TrialData":
        is_open = self.state in (State.RUNNING, State.WAITING)
        return replace(self, state=State.INTERRUPTED) if is_open else self

    def staged(self) -> "TrialData":
        return replace(self, state=State.STAGED)

    def with_progress(self, progress: Progress) -> "TrialData":
        return replace(self, progress=progress)

    def with_metrics(self, metrics: dict[str, float]) -> "TrialData":
        return replace(self, metrics=metrics)

    def with_objective(self, objective: Objective) -> "TrialData":
        return replace(self, objective=objective)

    def with_attempt(self, **fields: Any) -> "TrialData":
        """With those fields of its last attempt changed."""
        return replace(self, attempts=(*self.attempts[:-1], self.attempts[-1] | fields))

    def with_flags(self, flags: Flags, **origin: Any) -> "TrialData":
        changed = {name: value for name, value in flags.items() if self.flags.get(name) != value}
        before = {name: self.flags.get(name) for name in changed}
        change = {"step": self.steps, "flags": changed, "before": before} | origin
        return replace(self, flags=flags, changes=(*self.changes, change))

    def _without_last_change(self) -> "TrialData":
        flags = self.flags | self.changes[-1]["before"]
        return replace(self, flags=flags, changes=self.changes[:-1])

    def cloned_from(self, source: "TrialData", flags: Flags) -> "TrialData":
        """At another trial's last checkpoint, with new flags, as PBT asks."""
        assert source.saved
        clone = replace(self, progress=source.saved, saved=source.saved, reset=None)
        return clone.with_flags(flags, copied=source.id, inherited=source.trained_flags)
