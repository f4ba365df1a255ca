"""One trial's events in, one Guild run out. Every kind of trial is recorded here."""

import math
import shutil
import signal
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from guild_raytune import checkpoints
from guild_raytune.events import (
    STDERR,
    Allocation,
    Checkpointed,
    Event,
    Flags,
    Objective,
    Output,
    Scalar,
    Scalars,
    Shipped,
    Sourced,
    Started,
    State,
)
from guild_raytune.guildapi.runs import Run
from guild_raytune.record import formats
from guild_raytune.record.history import History
from guild_raytune.record.stand_in import StandIn

FILE = "trial.json"


@dataclass
class TrialData:
    """The content of trial.json, which docs/run-format.md describes."""

    search: str
    position: int
    flags: Flags
    objective: str
    member: int = 0
    origin: str | None = None
    state: str = State.WAITING.value
    message: str = ""
    source: str | None = None
    steps: int = 0
    last: float | None = None
    best: float | None = None
    failures: int = 0
    attempts: list[dict[str, Any]] = field(default_factory=list)
    checkpoints: list[dict[str, Any]] = field(default_factory=list)
    changes: list[dict[str, Any]] = field(default_factory=list)


class TrialRecord:
    def __init__(self, run: Run, data: TrialData, keep_checkpoints: int | None = None) -> None:
        self.run, self.data = run, data
        self.history = History(run)
        self.keep_checkpoints = keep_checkpoints
        self._stand_in: StandIn | None = None
        self._inherited = 0  # scalars from earlier attempts

    @classmethod
    def open(cls, run: Run) -> "TrialRecord":
        return cls(run, TrialData(**formats.load(run.ours / FILE)))

    def save(self) -> None:
        formats.save(self.run.ours / FILE, vars(self.data))

    @property
    def objective(self) -> Objective:
        return Objective.parse(self.data.objective)

    @property
    def state(self) -> State:
        return State(self.data.state)

    @property
    def checkpoint(self) -> str | None:
        return self.data.checkpoints[-1]["path"] if self.data.checkpoints else None

    @property
    def checkpoint_step(self) -> int | None:
        return self.data.checkpoints[-1]["step"] if self.data.checkpoints else None

    @property
    def seconds(self) -> float:
        """How long it has run, over all attempts."""
        return sum((a["ended"] or time.time()) - a["started"] for a in self.data.attempts)

    @property
    def was_stopped(self) -> bool:
        """Whether someone ran `guild stop` on it, or deleted it."""
        return bool(self._stand_in and self._stand_in.was_stopped) or not self.run.exists

    def value(self, rank_by: str) -> float | None:
        """What it is ranked by. None if it cannot be, since its last value is not finite."""
        if self.data.last is None or not math.isfinite(self.data.last):
            return None
        return self.data.best if rank_by == "best" else self.data.last

    def apply(self, event: Event) -> None:
        if not self.run.exists:  # someone has deleted it
            return
        match event:
            case Started():
                self.start(event)
            case Scalars(scalars):
                self.history.append(scalars)
                self._count(scalar for scalar in scalars if scalar.step)
            case Sourced(source):
                self.data.source = source.name.lower()
            case Output(data, stream, when):
                self.run.append_output(data, stream, when)
            case Checkpointed():
                self._keep(event)
            case Shipped():
                self._receive(event)

    def start(self, event: Started, when: float | None = None) -> None:
        """With `when`, it ran at that time, and no longer does."""
        started, held = when or time.time(), _described(event.allocation)
        if not self.data.attempts:
            self.run.set("started", int(started * 1e6))
        attempt = {"started": started, "ended": None, "node": event.node, "forked": event.forked}
        self.data.attempts.append(attempt | {"step": self.data.steps} | held)
        self.data.state, self.data.message = State.RUNNING.value, ""
        self._inherited = self.history.count
        self.save()
        self.run.set("allocation", held)
        self.run.set("node", event.node)
        if event.env:
            self.run.set("env", event.env)
        if when is None:
            self._stand_in = self._stand_in or StandIn()
            self.run.mark_running(self._stand_in.pid)

    def _count(self, steps: Iterable[Scalar]) -> None:
        data, loss = self.data, self.objective.loss
        for scalar in steps:
            data.steps, data.last = data.steps + 1, scalar.value
            is_better = data.best is None or loss(scalar.value) < loss(data.best)
            if math.isfinite(scalar.value) and is_better:
                data.best = scalar.value

    def _keep(self, event: Checkpointed) -> None:
        kept = self.data.checkpoints
        kept.append(asdict(event) | {"inherited": self._inherited})
        dropped = kept[: -self.keep_checkpoints] if self.keep_checkpoints else []
        del kept[: len(dropped)]
        self.save()
        checkpoints.link_latest(self.run.dir, event.path)
        for checkpoint in dropped:
            checkpoints.discard(self.run.dir, checkpoint["path"])

    def _receive(self, part: Shipped) -> None:
        path = self.run.dir / part.path
        if not path.parent.resolve().is_relative_to(self.run.dir.resolve()):
            self.note(f"{part.path} is not brought back, since a link leads it out of the run")
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        if not part.offset:
            path.unlink(missing_ok=True)
        with path.open("ab") as file:
            file.write(part.data)
        path.chmod(part.mode | 0o600)

    def repeat_from(self, at: int) -> None:
        """Drops the scalars from that step on, which the trial is about to report again."""
        self.history.rewind(sum((scalar.at or 0) < at for scalar in self.history), -math.inf)
        self.recount()

    def note(self, text: str) -> None:
        """Adds a line of ours to the trial's output."""
        line = f"[raytune] {text}\n".encode(errors="replace")
        self.run.append_output(line, STDERR, time.time())

    def rewind(self) -> None:
        """Goes back to the last checkpoint, or to the start, for the next attempt."""
        data = self.data
        data.checkpoints = [c for c in data.checkpoints if (self.run.dir / c["path"]).exists()]
        checkpoints.keep_only(self.run.dir, [c["path"] for c in data.checkpoints])
        last = data.checkpoints[-1] if data.checkpoints else {}
        self.history.rewind(last.get("inherited", 0), last.get("time", -math.inf))
        self.history.cut_own_files(last.get("time", self._began))
        self.recount()

    def recount(self) -> None:
        self.data.steps, self.data.last, self.data.best = 0, None, None
        self._count(self.history.objective())

    def copy(self, source: "TrialRecord") -> None:
        """Takes on another trial's last checkpoint, and the history that led to it."""
        theirs = source.data.checkpoints[-1]
        folder = checkpoints.folder_of(theirs["path"])
        shutil.rmtree(staged := checkpoints.staging(self.run.dir))
        shutil.copytree(source.run.dir / folder, staged)
        name = str(Path(theirs["path"]).relative_to(folder))
        path = checkpoints.commit(self.run.dir, theirs["step"], name)
        self.history.rewind(theirs["inherited"], theirs["time"], source.history)
        self.history.cut_own_files(self._began)
        self.data.checkpoints = [theirs | {"path": path, "inherited": self.history.count}]
        self.recount()

    @property
    def trained_flags(self) -> Flags:
        """Those that led to its checkpoint. A copy has not yet trained with its own."""
        last = self.data.changes[-1] if self.data.changes else {}
        is_fresh_copy = last.get("copied") and last["step"] == self.checkpoint_step
        return last["inherited"] if is_fresh_copy else self.data.flags

    def change(self, flags: Flags, copied: "TrialRecord | None" = None) -> None:
        """Records that a scheduler gave it other flags."""
        changed = {name: v for name, v in flags.items() if self.data.flags.get(name) != v}
        before = {name: self.data.flags.get(name) for name in changed}
        change = {"step": self.data.steps, "flags": changed, "before": before}
        source = {"copied": copied.run.id, "inherited": copied.trained_flags} if copied else {}
        self.data.changes.append(change | source)
        self.data.flags = flags
        self.save()
        self.run.set("flag_changes", self.data.changes)
        what = " ".join(f"{name}={value}" for name, value in changed.items()) or "the same flags"
        whom = f" from a copy of {copied.run.short_id}" if copied else ""
        self.note(f"goes on at step {self.data.steps}{whom} with {what}")

    def end(
        self, state: State, exit_code: int = 0, message: str = "", when: float | None = None
    ) -> None:
        """Ends the attempt, and with any state but WAITING the run."""
        data = self.data
        if data.attempts and data.attempts[-1]["ended"] is None:
            data.attempts[-1]["ended"] = when or time.time()
        data.state, data.message = state.value, message
        try:
            if self.run.exists:
                self._write_ending(exit_code, when)
        finally:
            if self._stand_in:
                self._stand_in.dismiss()
                self._stand_in = None

    def _write_ending(self, exit_code: int, when: float | None) -> None:
        try:
            if self.state != State.WAITING:
                self.history.settle(self._began, len(self.data.attempts) > 1)
                self.run.set("trial_steps", self.data.steps)
                self.run.set("pruned", self.state == State.PRUNED)
            if self.state == State.PRUNED:
                self.run.retag(["pruned"])
            self.save()
        finally:
            self._show_status(exit_code, when)

    def _show_status(self, exit_code: int = 0, when: float | None = None) -> None:
        """Tells Guild, to which a negative exit status means terminated."""
        if self.state == State.WAITING:
            self.run.mark_pending()
        elif self.state == State.FAILED:
            self.run.mark_ended(128 - exit_code if exit_code < 0 else exit_code or 1, when)
        else:
            succeeded = self.state in (State.COMPLETED, State.PRUNED)
            self.run.mark_ended(0 if succeeded else -signal.SIGTERM.value, when)

    def abandon(self) -> None:
        """For a trial whose search died before it could end it."""
        if self.state in (State.RUNNING, State.WAITING):
            self.recount()
            written = [path.stat().st_mtime for path in self.run.path().iterdir()]
            self.end(State.INTERRUPTED, when=max(written))
        elif self.state != State.STAGED and self.run.get("exit_status") is None:
            self._show_status()

    @property
    def _began(self) -> float:
        """A second early, since some writers of TensorBoard files round their times."""
        return self.data.attempts[0]["started"] - 1 if self.data.attempts else math.inf


def _described(allocation: Allocation) -> dict[str, Any]:
    described = asdict(allocation)
    return described | {"devices": list(allocation.devices), "cores": list(allocation.cores)}
