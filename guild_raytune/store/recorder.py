"""The listener that writes a search of commands into Guild runs, and prepares each attempt's run.

Scalars and output are appended on the controller's loop, so that a trial which prints without end
waits for the disk. Everything that can take long is a task of the trial's, on another thread.
"""

import contextlib
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from guild_raytune.core.events import (
    OUTPUT,
    Allocation,
    Checkpointed,
    Ended,
    Event,
    Fault,
    SourceChosen,
)
from guild_raytune.runner.command import TrialCommand
from guild_raytune.runner.job import Prepared
from guild_raytune.search import notifications as told
from guild_raytune.search.commands import Abort, CommandQueue, StopTrial
from guild_raytune.search.plan import Plan
from guild_raytune.search.trial_state import TrialData
from guild_raytune.store import frozen_files, mean_curve
from guild_raytune.store.search import SearchRecord
from guild_raytune.store.task_queue import TaskQueue
from guild_raytune.store.trial import TrialRecord


class Recorder:
    def __init__(
        self, plan: Plan, search: SearchRecord, command: TrialCommand, commands: CommandQueue
    ) -> None:
        self._plan, self._search, self._command, self._commands = plan, search, command, commands
        self._records = {record.run.id: record for record in search.trials}
        self._tasks = TaskQueue(lambda error: commands.put(Abort(error)))
        self._chosen: SourceChosen | None = None  # where the first trial's objective was read
        self._stopped: set[str] = set()
        self._downloading = threading.Lock()  # trials share Guild's cache of dependencies

    def __call__(self, notification: told.Notification) -> None:
        match notification:
            case told.TrialCreated(trial):
                now = time.time()  # Guild sorts by this, and tasks can overtake each other
                self._tasks.submit([trial.id], lambda: self.create(trial, now))
            case told.EventReceived(trial, event):
                self._write(trial, event)
            case told.TrialContinued(trial, allocation):
                self._later(trial, lambda record: _note_continued(record, allocation))
            case told.FlagsChanged(trial, cloned):
                keys = [each.id for each in (trial, cloned) if each]
                self._tasks.submit(keys, lambda: self._change_flags(trial, cloned))
            case told.AttemptEnded(trial):
                self._later(trial, lambda record: self._end(record, notification))
            case told.ConfigurationEnded(trials, value) if len(trials) > 1 and value is not None:
                ids = [each.id for each in trials]
                self._tasks.submit(
                    ids, lambda: mean_curve.add([self._records[i] for i in ids], value)
                )
            case told.TrialEnded(trial):
                self._later(trial, self._search.rank)
            case told.TrialDiscarded(trial):
                self._later(trial, self._search.remove)
            case told.Tick(running):
                for trial in running:
                    self._check_stopped(trial.id)

    def freeze(self, path: Path) -> Path:
        return frozen_files.freeze(self._search.run, bool(self._plan.options.address), path)

    def close(self) -> None:
        """Returns once all is written."""
        self._tasks.join()

    def _later(self, trial: TrialData, task: Callable[[TrialRecord], object]) -> None:
        self._tasks.submit([trial.id], lambda: task(self._records[trial.id]))

    def create(self, trial: TrialData, when: float | None = None) -> TrialRecord:
        record = self._records[trial.id] = self._search.add(
            trial,
            self._search.run.proto.opref,
            self._plan.searched,
            lambda run: self._command.fill(run, trial.flags),
            when,
        )
        return record

    def prepare(self, trial: TrialData, allocation: Allocation) -> "Future[Prepared | None]":
        """Readies the run for its next attempt. None means that this failed."""
        return self._tasks.submit([trial.id], lambda: self._prepare(trial, allocation))

    def _prepare(self, trial: TrialData, allocation: Allocation) -> Prepared:
        record = self._records[trial.id]
        if not record.run.exists:
            return Prepared([Ended(0, fault=Fault.DELETED)])
        record.keep_checkpoints = self._plan.options.keep_checkpoints or 1
        events: list[Event] = [record.rewind()] if trial.attempts else []
        if self._command.operation.has_dependencies:
            with self._downloading:
                self._command.operation.resolve_dependencies(record.run, self.freeze)
        job = self._command.job(
            record.data, record.run, record.checkpoint, allocation, self._chosen
        )
        return Prepared(events, job)

    def _write(self, trial: TrialData, event: Event) -> None:
        if isinstance(event, Ended):
            return
        self._tasks.run(trial.id, lambda: self._records[trial.id].write(trial, event))
        if isinstance(event, Checkpointed):
            self._later(trial, TrialRecord.drop_old_checkpoints)
        elif isinstance(event, SourceChosen):
            self._chosen = self._chosen or event

    def _change_flags(self, trial: TrialData, cloned: TrialData | None) -> None:
        record = self._records[trial.id]
        if cloned:
            record.clone(self._records[cloned.id])
        record.write_flags_change(trial)
        self._command.set_flags(record.run, trial.flags)

    def _end(self, record: TrialRecord, ending: told.AttemptEnded) -> None:
        if ending.ended.overran:
            record.history.cut_own_files(max(s.time for s in record.history.objective()))
        if ending.trial.source == OUTPUT.name and record.run.exists:
            self._command.keep_output_pattern(record.run)
        record.end(ending.trial, ending.ended.exit_code)
        if ending.outcome.is_retried:
            record.note(ending.outcome.message)

    def _check_stopped(self, trial_id: str) -> None:
        record = self._records.get(trial_id)
        if record and trial_id not in self._stopped and record.is_live and record.was_stopped:
            self._stopped.add(trial_id)
            self._commands.put(StopTrial(trial_id))
            with contextlib.suppress(FileNotFoundError):  # it was deleted
                record.run.mark_ended(-signal.SIGTERM.value)


def _note_continued(record: TrialRecord, allocation: Allocation) -> None:
    record.note(f"attempt {len(record.data.attempts) + 1} goes on {record.data.describe_start()}")
    if record.data.is_resized(allocation):
        record.note(f"resized to {allocation.describe()}")
