"""The state of a trial. It is immutable, so listeners on other threads can keep it."""

from dataclasses import dataclass, field
from typing import Any

from guild_raytune.core.allocation import Allocation
from guild_raytune.core.objective import Objective
from guild_raytune.core.rule import Rule, Values
from guild_raytune.core.scalars import Progress
from guild_raytune.core.states import CutBy, Reset, State
from guild_raytune.core.values import Flags


@dataclass(frozen=True)
class Saved:
    """What a trial had at its last checkpoint."""

    progress: Progress
    metrics: dict[str, float]
    time: float  # a scalar from before it belongs to it, even if it is read later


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
    values: Values = field(default_factory=Values)  # as its last attempt has left them
    stepped: float | None = None  # the time of its last step
    saved: Saved | None = None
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
    def saved_steps(self) -> int | None:
        return self.saved.progress.steps if self.saved else None

    @property
    def trained_flags(self) -> Flags:
        """The flags that led to its checkpoint. A new PBT clone has not trained with its own."""
        last = self.changes[-1] if self.changes else {}
        is_new_clone = last.get("copied") and last["step"] == self.saved_steps
        return last["inherited"] if is_new_clone else self.flags

    @property
    def is_cancelled(self) -> bool:
        """Whether a person or a signal ended it, which says nothing about its flags."""
        return self.cut_by == CutBy.OUTSIDE or (self.state == State.TERMINATED and not self.cut_by)

    @property
    def can_go_on(self) -> bool:
        """Now, or after a restart that runs the failed trials again."""
        return not self.state.final or self.state == State.FAILED or self.cut_by == CutBy.OUTSIDE

    @property
    def has_lost_files(self) -> bool:
        """Whether an attempt ended on another node before all its files had been sent back."""
        return any(each.get("uploading") and each["ended"] for each in self.attempts)

    def seconds(self, now: float) -> float:
        """How long it had run by then, over all attempts."""
        total = 0.0
        for each in self.attempts:
            ended = now if each["ended"] is None else min(each["ended"], now)
            total += max(0, ended - each["started"] - each.get("suspended", 0))
        return total

    def value(self, rule: Rule) -> float | None:
        """What it is ranked by. None if it has no steps, or has diverged."""
        return rule.value(self.values)

    def ranked_metrics(self, rule: Rule) -> dict[str, float]:
        """Those of the model that has its value, where they are known. Otherwise the last."""
        return (
            self.metrics | self.values.kept_metrics
            if rule.takes_kept(self.values)
            else self.metrics
        )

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
