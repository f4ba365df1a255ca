"""Writes a trial's state and events into its Guild run. It decides nothing."""

import math
import os
import shutil
import signal
import threading
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from guild_raytune.compat.guild.runs import Run
from guild_raytune.core import checkpoints, eventfile
from guild_raytune.core.events import (
    STDERR,
    Checkpointed,
    Ended,
    Event,
    FileChunk,
    FileRemoved,
    Output,
    Resumed,
    Scalars,
    Started,
)
from guild_raytune.core.files import set_aside_folder
from guild_raytune.core.objective import Objective
from guild_raytune.core.states import State, StopReason
from guild_raytune.core.values import Flags
from guild_raytune.search.resume import EarlierTrial
from guild_raytune.search.trial import Trial
from guild_raytune.search.trial_state import TrialData
from guild_raytune.store import formats, received_files, script_events
from guild_raytune.store.journal import Journal, Mark
from guild_raytune.store.lock_process import LockProcess

FILE = "trial.json"


class TrialRecord:
    """`data` is the last state that it was given."""

    def __init__(self, run: Run, search_id: str, data: TrialData, keep_checkpoints: int = 1):
        self.run, self._search_id, self.data = run, search_id, data
        self.journal = Journal(run)
        self.keep_checkpoints = keep_checkpoints
        self._checkpoints: list[dict[str, Any]] = []
        self._lock_process: LockProcess | None = None
        self._saving = threading.Lock()  # another trial's end can drop its checkpoints
        self._event_files: dict[Path, tuple[int, int]] = {}  # as the last attempt left them
        self._inherited = 0  # scalars from earlier attempts
        self._mark: tuple[str, Mark] | None = None  # at its last checkpoint

    @classmethod
    def open(cls, run: Run) -> "TrialRecord":
        search_id, data, kept = formats.load_trial(run.ours / FILE, run)
        record = cls(run, search_id, data)
        record._checkpoints = kept
        return record

    def save(self) -> None:
        with self._saving:
            formats.save_trial(self.run.ours / FILE, self._search_id, self.data, self._checkpoints)

    @property
    def objective(self) -> Objective:
        return self.data.objective

    @property
    def state(self) -> State:
        return self.data.state

    @property
    def flags(self) -> Flags:
        """As its script got them, and so with its own folders for output."""
        return self.run.get("flags", self.data.flags)

    @property
    def checkpoint(self) -> str | None:
        return self._checkpoints[-1]["path"] if self._checkpoints else None

    @property
    def steps_after_checkpoint(self) -> int:
        return self.data.steps - self._checkpoints[-1]["step"] if self._checkpoints else 0

    @property
    def has_our_checkpoint(self) -> bool:
        return any(each.get("is_ours") for each in self._checkpoints)

    @property
    def seconds(self) -> float:
        return self.data.seconds(time.time())

    @property
    def is_live(self) -> bool:
        """Whether Guild shows an attempt of it as running."""
        return self._lock_process is not None and self.state == State.RUNNING

    def check_lock(self) -> bool:
        """Whether someone may have run `guild stop` on it. Other signals get it a new lock."""
        code = self._lock_process.exit_code if self._lock_process else None
        if code not in (None, -signal.SIGTERM):
            self._lock()
        return code == -signal.SIGTERM

    def _lock(self) -> None:
        if not self._lock_process or self._lock_process.exit_code is not None:
            self._lock_process = LockProcess()
        self.run.mark_running(self._lock_process.pid)

    def write(self, data: TrialData, event: Event, is_live: bool = True) -> None:
        """`data` is the state after the event. An imported trial is not live."""
        self.data = data
        if not self.run.exists:  # someone has deleted it
            return
        match event:
            case Started():
                self._start(event, is_live)
            case Scalars(scalars):
                self.journal.append(scalars)
            case Output(lines, stream, when):
                self.run.append_output(lines, stream, when)
            case Checkpointed():
                self._checkpoints.append(asdict(event) | {"inherited": self._inherited})
                self._mark = event.path, self.journal.mark()
                self.save()
            case Resumed(progress):
                self._resume(progress.steps)
            case FileChunk() | FileRemoved() if not received_files.apply(self.run.dir, event):
                self.note(f"{event.path} is not brought back, since a link leads it out of the run")

    def _start(self, event: Started, is_live: bool) -> None:
        if len(self.data.attempts) == 1:
            self.run.set("started", int(self.data.attempts[0]["started"] * 1e6))
        self._inherited = self.journal.count
        self.save()
        self.run.set("allocation", asdict(event.allocation))
        self.run.set("node", event.node)
        if event.env:
            self.run.set("env", event.env)
        if is_live:
            self._lock()

    def show_progress(self) -> None:
        """For `raytune:status` and `guild compare`."""
        if self.state == State.RUNNING:
            self.save()
            self.run.set("trial_steps", self.data.steps)

    def drop_overrun(self) -> None:
        """Takes out what the trial wrote of the steps beyond `max-steps`."""
        script_events.cut(self.run.dir, max(scalar.time for scalar in self.journal.objective()))
        self._tidy_checkpoints()

    def drop_old_checkpoints(self) -> None:
        """Also makes the last one available under the name `latest`."""
        if not (self.checkpoint and self.run.exists):
            return
        checkpoints.link_latest(self.run.dir, self.checkpoint)
        if dropped := self._checkpoints[: -self.keep_checkpoints]:
            del self._checkpoints[: len(dropped)]
            self.save()
        for checkpoint in dropped:
            checkpoints.discard(self.run.dir, checkpoint["path"])

    def drop_our_checkpoints(self) -> None:
        self._checkpoints = [each for each in self._checkpoints if not each.get("is_ours")]
        if self.run.exists:
            self.save()
            self._tidy_checkpoints()

    def drop_resume_state(self) -> None:
        """Of its checkpoints that the script did not ask for, only the model stays."""
        for each in self._checkpoints:
            if each.get("is_ours"):
                checkpoints.drop_resume_state(self.run.dir, each["path"])

    def _tidy_checkpoints(self) -> None:
        """Forgets those that a person has deleted, and deletes those that are half written."""
        self._checkpoints = [c for c in self._checkpoints if (self.run.dir / c["path"]).exists()]
        checkpoints.keep_only(self.run.dir, [each["path"] for each in self._checkpoints])

    def as_earlier(self) -> EarlierTrial:
        """For a restart of its search."""
        if not self.state.final:
            self._tidy_checkpoints()
        if not self._checkpoints:
            return EarlierTrial(self.data, self.journal, None)
        count, when = self._checkpoints[-1]["inherited"], self._checkpoints[-1]["time"]
        return EarlierTrial(self.data, self.journal, (when, self.journal.until(count, when)))

    def note(self, text: str) -> None:
        """Adds a line of ours to the trial's output."""
        if self.run.exists:
            line = f"[raytune] {text}\n".encode(errors="replace")
            self.run.append_output(line, STDERR, time.time())

    def rewind(self, data: TrialData) -> None:
        """For an attempt that is not the first. If `data` is at a checkpoint, the run goes there.

        Only what came after that checkpoint is read, unless another process wrote the history.
        """
        self.data, mark = data, self._mark
        self._tidy_checkpoints()
        script_events.unhide(self.run.dir)
        self._event_files = script_events.sizes(self.run.dir)
        if not data.saved:
            self.journal.rewrite(math.inf, math.inf)  # a kill may have torn its last line
            self._mark = None
            return
        last = self._checkpoints[-1]
        if mark and mark[0] == last["path"]:
            self.journal.truncate(mark[1], last["time"])
        else:
            self.journal.rewrite(last["inherited"], last["time"])
        script_events.cut(self.run.dir, last["time"])
        self._mark = last["path"], self.journal.mark()

    def _resume(self, steps: int) -> None:
        """For an attempt that goes on after so many steps, and from no checkpoint of ours."""
        is_repeating = not steps or any(scalar.step > steps for scalar in self.journal)
        stepped = self.journal.keep_steps(steps)
        self._inherited = self.journal.count
        if is_repeating:
            untouched = script_events.sizes(self.run.dir).items() & self._event_files.items()
            script_events.cut(self.run.dir, max(stepped, self._began), dict(untouched))
        for each in self._checkpoints:
            folder = checkpoints.folder_of(each["path"])
            if each.get("is_ours"):
                checkpoints.discard(self.run.dir, each["path"])
            else:
                aside = set_aside_folder(self.run.dir) / f"attempt-{len(self.data.attempts) - 1}"
                os.renames(self.run.dir / folder, aside / folder)
        self._checkpoints = []
        self.save()

    def clone(self, source: "TrialRecord") -> None:
        """Takes on another trial's last checkpoint, and the history that led to it."""
        theirs = source._checkpoints[-1]
        folder = checkpoints.folder_of(theirs["path"])
        shutil.rmtree(staged := checkpoints.staging(self.run.dir))
        shutil.copytree(source.run.dir / folder, staged)
        name = str(Path(theirs["path"]).relative_to(folder))
        path = checkpoints.commit(self.run.dir, theirs["step"], name)
        self.journal.rewrite(theirs["inherited"], theirs["time"], source.journal)
        script_events.cut(self.run.dir, self._began)
        self._checkpoints = [theirs | {"path": path, "inherited": self.journal.count}]
        self._mark = path, self.journal.mark()

    def write_flags_change(self, data: TrialData) -> None:
        """`data` has it as its last change."""
        self.data, change = data, data.changes[-1]
        self.save()
        self.run.set("flag_changes", list(data.changes))
        what = " ".join(f"{name}={value}" for name, value in change["flags"].items())
        whom = f" from a copy of {change['copied'][:8]}" if "copied" in change else ""
        self.note(f"goes on at step {data.steps}{whom} with {what or 'the same flags'}")

    def end(self, data: TrialData, exit_code: int = 0, when: float | None = None) -> None:
        """Ends the attempt, and with any state but WAITING the run."""
        self.data = data
        try:
            if self.run.exists:
                self._write_ending(exit_code, when)
        finally:
            self.close()

    def close(self) -> None:
        if lock_process := self._lock_process:
            self._lock_process = None
            lock_process.close()

    def _write_ending(self, exit_code: int, when: float | None) -> None:
        try:
            if self.state != State.WAITING:
                published, is_continued = self.run.path(eventfile.OURS), self.data.attempts[1:]
                script_events.deduplicate(self.run.dir, published, self._began, bool(is_continued))
                self._tidy_checkpoints()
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
        """For a trial whose search ended before the trial did."""
        if self.state in (State.RUNNING, State.WAITING):
            when = max(path.stat().st_mtime for path in self.run.path().iterdir())
            trial = Trial(self.data)
            trial.replay(self.journal, None)  # trial.json may lack its last steps
            trial.end_attempt(Ended(0, StopReason.INTERRUPT), when)
            self.end(trial.data, when=when)
        elif self.state != State.STAGED and self.run.get("exit_status") is None:
            self._show_status()

    @property
    def _began(self) -> float:
        """A second early, since some writers of TensorBoard files round their times."""
        return self.data.attempts[0]["started"] - 1 if self.data.attempts else math.inf
