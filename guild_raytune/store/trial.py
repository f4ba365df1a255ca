"""Writes a trial's state and events into its Guild run. It decides nothing."""

import math
import os
import signal
import threading
import time
from dataclasses import asdict
from pathlib import Path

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
from guild_raytune.core.rule import CLOSING, FOLDS, KEPT, LAST, Rule
from guild_raytune.core.scalars import Scalar
from guild_raytune.core.states import State, StopReason
from guild_raytune.core.values import Flags
from guild_raytune.search.resume import EarlierTrial
from guild_raytune.search.trial import Trial
from guild_raytune.search.trial_state import TrialData
from guild_raytune.store import formats, received_files, script_events
from guild_raytune.store.journal import Journal, Mark
from guild_raytune.store.lock_process import LockProcess
from guild_raytune.store.trial_checkpoints import Entry, TrialCheckpoints

FILE = "trial.json"
STARTS_AFRESH = "starts with no checkpoint"  # in the note that opens such an attempt


class TrialRecord:
    """`data` is the last state that it was given."""

    def __init__(self, run: Run, search_id: str, data: TrialData, keep_checkpoints: int = 1):
        self.run, self._search_id, self.data = run, search_id, data
        self.journal = Journal(run)
        self.keep_checkpoints = keep_checkpoints
        self.checkpoints = TrialCheckpoints(run.dir, [])
        self._lock_process: LockProcess | None = None
        self._saving = threading.Lock()  # another trial's end can drop its checkpoints
        self._event_files: dict[Path, tuple[int, int]] = {}  # as the last attempt left them
        self._inherited = 0  # scalars from earlier attempts
        self._mark: tuple[str, Mark] | None = None  # at its last checkpoint

    @classmethod
    def open(cls, run: Run) -> "TrialRecord":
        search_id, data, kept = formats.load_trial(run.ours / FILE, run)
        record = cls(run, search_id, data)
        record.checkpoints.entries = kept
        return record

    def save(self) -> None:
        with self._saving:
            entries = self.checkpoints.entries
            formats.save_trial(self.run.ours / FILE, self._search_id, self.data, entries)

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
        """The one from which an attempt would go on."""
        return last["path"] if (last := self.checkpoints.last) else None

    def valued_step(self, rule: Rule) -> int | None:
        """The step whose model has its value, if that is an earlier one than its last model."""
        name, steps = rule.applied_to(self.data.values), self.data.values.steps
        if FOLDS in rule.names or (name == CLOSING and name not in steps):
            name = KEPT if KEPT in rule.names else LAST
        is_last = name == LAST or (name == CLOSING and steps[name] == self.data.steps)
        return None if is_last else steps.get(name)

    def valued_checkpoint(self, rule: Rule) -> Entry | None:
        """The one that has its value. A mean is of no one model, and goes with the last."""
        if (step := self.valued_step(rule)) is None:
            return self.checkpoints.last
        return self.checkpoints.at(step)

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
                self.checkpoints.entries.append(asdict(event) | {"inherited": self._inherited})
                if not event.is_model:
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
        self.checkpoints.tidy()

    def drop_old_checkpoints(self, rule: Rule | None = None) -> None:
        """Keeps its last ones, and those that may have its value: by that rule, or else by any."""
        if not self.run.exists:
            return
        progress = self.data.progress
        steps = [progress.best_step, progress.kept_step]
        if rule:
            steps = [self.valued_step(rule) or 0]
        if dropped := self.checkpoints.thin_out(self.keep_checkpoints, list(filter(None, steps))):
            self.save()
        self.checkpoints.link((rule and self.valued_checkpoint(rule)) or self.checkpoints.last)
        self.checkpoints.delete(dropped)

    def drop_our_checkpoints(self) -> None:
        entries = self.checkpoints.entries
        self.checkpoints.entries = [each for each in entries if not each.get("is_ours")]
        if self.run.exists:
            self.save()
            self.checkpoints.tidy()

    def as_earlier(self) -> EarlierTrial:
        """For a restart of its search."""
        if not self.state.final:
            self.checkpoints.tidy()
        if not (last := self.checkpoints.last):
            return EarlierTrial(self.data, self.journal, None)
        count, when = last["inherited"], last["time"]
        return EarlierTrial(self.data, self.journal, (when, self.journal.until(count, when)))

    def reread(self, objective: Objective, scalars: list[Scalar], source: str | None) -> None:
        """Takes its history as another objective gives it."""
        (trial := Trial(self.data)).reread(objective, scalars, source)
        self.journal.replace(scalars)
        for each in self.checkpoints.entries:
            before = [scalar for scalar in scalars if scalar.time <= each["time"]]
            each |= {"inherited": 0, "step": sum(bool(scalar.step) for scalar in before)}
        script_events.unhide(self.run.dir)
        ended = trial.data.attempts[-1]["ended"] if trial.data.attempts else None
        self.end(trial.data, self.run.get("exit_status") or 0, ended)

    def note(self, text: str) -> None:
        """Adds a line of ours to the trial's output."""
        if self.run.exists:
            line = f"[raytune] {text}\n".encode(errors="replace")
            self.run.append_output(line, STDERR, time.time())

    def rewind(self, data: TrialData) -> None:
        """For an attempt that is not the first. If `data` is at a checkpoint, the run goes there.

        Only what came after that checkpoint is read, unless another process wrote the history.
        """
        self.data, mark, entries = data, self._mark, self.checkpoints.entries
        self.checkpoints.entries = [
            each for each in entries if not each.get("is_model") or each["step"] <= data.steps
        ]
        self.checkpoints.tidy()
        script_events.unhide(self.run.dir)
        self._event_files = script_events.sizes(self.run.dir)
        if not data.saved:
            self.journal.rewrite(math.inf, math.inf)  # a kill may have torn its last line
            self._mark = None
            return
        last = self.checkpoints.last
        assert last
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
        for each in self.checkpoints.entries:
            folder = checkpoints.folder_of(each["path"])
            if each.get("is_ours"):
                checkpoints.discard(self.run.dir, each["path"])
            else:
                aside = set_aside_folder(self.run.dir) / f"attempt-{len(self.data.attempts) - 1}"
                os.renames(self.run.dir / folder, aside / folder)
        self.checkpoints.entries = []
        self.save()

    def clone(self, source: "TrialRecord") -> None:
        """Takes on another trial's last checkpoint, its best, and the history that led there."""
        theirs, progress = source.checkpoints, source.data.progress
        assert theirs.last
        best = theirs.at(progress.kept_step or progress.best_step)
        wanted = [each for each in theirs.entries if each in (best, theirs.last)]
        copies = [self.checkpoints.copy(theirs, each) for each in wanted]
        self.journal.rewrite(theirs.last["inherited"], theirs.last["time"], source.journal)
        script_events.cut(self.run.dir, self._began)
        self.checkpoints.entries = [each | {"inherited": self.journal.count} for each in copies]
        self._mark = str(self.checkpoint), self.journal.mark()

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
                self.checkpoints.tidy()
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
