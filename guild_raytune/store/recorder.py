"""The listener that writes a search of commands into Guild runs, and prepares each attempt's run.

Scalars and output are appended on the controller's loop, so that a trial which prints without end
waits for the disk. Everything that can take long is a task of the trial's, on another thread.
"""

import functools
import math
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

from guild_raytune.core import checkpoints
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.events import Checkpointed, Ended, Event, Resumed, SourceChosen
from guild_raytune.core.scalars import OUTPUT
from guild_raytune.core.states import Fault
from guild_raytune.plan.plan import Plan
from guild_raytune.runner.command import TrialCommand
from guild_raytune.runner.flag_use import Watchlist
from guild_raytune.runner.job import Earlier, Job
from guild_raytune.search import notifications as told
from guild_raytune.search.commands import Abort, CommandQueue, StopTrial
from guild_raytune.search.trial_state import TrialData
from guild_raytune.store import frozen_files, mean_curve
from guild_raytune.store.retention import Retention
from guild_raytune.store.search import SearchRecord
from guild_raytune.store.task_queue import TaskQueue
from guild_raytune.store.trial import STARTS_AFRESH, TrialRecord

# `guild stop TRIAL` looks like the first signal of many, one to each process, until the rest come.
_STOP_DELAY_SECONDS = 2
_LOOK_SECONDS, _PROGRESS_SECONDS = 0.25, 2


class Recorder:
    def __init__(
        self, plan: Plan, search: SearchRecord, command: TrialCommand, commands: CommandQueue
    ) -> None:
        self._plan, self._search, self._command, self._commands = plan, search, command, commands
        self._records = {record.run.id: record for record in search.trials}
        self._tasks = TaskQueue(lambda error: commands.put(Abort(error)))
        self._chosen: SourceChosen | None = None  # where the first trial's objective was read
        self._stopped: dict[str, float] = {}  # when each trial's lock process was signalled
        self._shown: dict[str, tuple[int, float]] = {}  # each trial's last written step, and when
        for record in self._records.values():
            record.keep_checkpoints = plan.options.keep_checkpoints or 1
        self._watchlist = Watchlist()
        self._looked = 0.0
        self._retention = Retention(search) if plan.options.keep_checkpoints is None else None
        self._undone_clones: set[str] = set()
        self._downloading = threading.Lock()  # trials share Guild's cache of dependencies

    def __call__(self, notification: told.Notification) -> None:
        match notification:
            case told.TrialCreated(trial):
                now = time.time()  # Guild sorts by this, and tasks can overtake each other
                self._tasks.submit([trial.id], lambda: self.create(trial, now))
            case told.EventReceived(trial, event):
                self._write(trial, event)
            case told.FlagsChanged(trial, cloned):
                keys = [each.id for each in (trial, cloned) if each]
                self._submit(keys, lambda: self._change_flags(trial, cloned))
            case told.AttemptEnded(trial):
                self._later(trial, lambda record: self._end(record, notification))
            case told.ConfigurationEnded(trials, value) if len(trials) > 1 and value is not None:
                ids = [each.id for each in trials]
                self._submit(ids, lambda: mean_curve.add([self._records[i] for i in ids], value))
            case told.TrialEnded(trial):
                self._later(trial, self._rank)
            case told.RuleChanged(rule):
                self._search.set_rule(rule)
                self._tasks.submit([self._search.run.id], self._search.rank_anew)
            case told.TrialDiscarded(trial):
                self._later(trial, self._search.remove)
            case told.Tick(running) if time.monotonic() - self._looked > _LOOK_SECONDS:
                self._look_after(running)

    def _rank(self, record: TrialRecord) -> None:
        self._search.rank(record)
        if self._retention:
            self._retention.on_ranked(record)
        elif not record.data.can_go_on:
            record.drop_old_checkpoints(self._search.rule)

    def _look_after(self, running: list[TrialData]) -> None:
        self._looked = time.monotonic()
        for trial in running:
            self._unless_deleted([trial.id], functools.partial(self._check_stopped, trial.id))
            steps, when = self._shown.get(trial.id, (0, -math.inf))
            if trial.steps != steps and self._looked - when > _PROGRESS_SECONDS:
                self._shown[trial.id] = trial.steps, self._looked
                self._later(trial, TrialRecord.show_progress)

    def freeze(self, path: Path) -> Path:
        return frozen_files.freeze(self._search.run, bool(self._plan.options.address), path)

    def close(self) -> None:
        """Returns once all is written."""
        self._tasks.join()

    def _later(self, trial: TrialData, task: Callable[[TrialRecord], object]) -> None:
        self._submit([trial.id], lambda: task(self._records[trial.id]))

    def _submit(self, ids: list[str], task: Callable[[], object]) -> None:
        self._tasks.submit(ids, lambda: self._unless_deleted(ids, task))

    def _unless_deleted(self, ids: list[str], task: Callable[[], object]) -> None:
        """A person may delete a run at any moment."""
        try:
            task()
        except OSError:
            if all(self._records[each].run.exists for each in ids):
                raise

    def create(self, trial: TrialData, when: float | None = None) -> TrialRecord:
        self._search.add_to_space(self._plan.varied(trial.flags))
        record = self._records[trial.id] = self._search.add(
            trial,
            self._search.run.proto.opref,
            list(self._search.data.space),
            lambda run: self._command.fill(run, trial.flags),
            when,
        )
        return record

    def prepare(self, trial: TrialData, allocation: Allocation) -> "Future[Job | Ended | None]":
        """Readies the run for its next attempt. None means that this failed."""
        return self._tasks.submit([trial.id], lambda: self._prepare(trial, allocation))

    def _prepare(self, trial: TrialData, allocation: Allocation) -> Job | Ended:
        record = self._records[trial.id]
        if not record.run.exists:
            return Ended(0, fault=Fault.DELETED)
        checkpoint = record.checkpoint if trial.saved else None
        is_gone = trial.saved and not (checkpoint and (record.run.dir / checkpoint).exists())
        if is_gone or trial.id in self._undone_clones:
            self._undone_clones.discard(trial.id)
            return Ended(1, fault=Fault.CHECKPOINT_GONE)
        if checkpoint and checkpoints.cannot_be_reached(record.run.dir, checkpoint):
            message = "trains several times and writes outside its run, so it must resume by itself"
            return Ended(1, fault=Fault.CHECKPOINT_GONE, message=message)
        record.keep_checkpoints = self._plan.options.keep_checkpoints or 1
        if self._command.operation.has_dependencies:
            with self._downloading:
                self._command.operation.resolve_dependencies(record.run, self.freeze)
        job = self._command.job(trial, record.run, checkpoint, allocation, self._chosen)
        job = self._watchlist.add_to(job, trial, self._plan.varied(trial.flags))
        if not trial.attempts:
            return job
        return replace(job, earlier=self._go_on(record, trial, allocation))

    def _go_on(self, record: TrialRecord, trial: TrialData, allocation: Allocation) -> Earlier:
        record.rewind(trial)
        attempts, steps = len(trial.attempts), []
        if trial.saved:
            record.note(f"attempt {attempts + 1} goes on {trial.describe_start()}")
        else:
            record.note(f"attempt {attempts + 1} {STARTS_AFRESH}")
            steps = list(record.journal.objective())
        if trial.is_resized(allocation):
            record.note(f"resized to {allocation.describe()}")
        given = self._command.given_files(record.run)
        return Earlier(attempts, trial.objective, steps, trial.metrics, given, trial.reset)

    def _write(self, trial: TrialData, event: Event) -> None:
        if isinstance(event, Ended):
            self._watchlist.learn(trial, event)
            return

        def write() -> None:
            self._records[trial.id].write(trial, event)

        if isinstance(event, Resumed):  # which reads the whole history
            self._submit([trial.id], write)
            return
        self._tasks.run(trial.id, lambda: self._unless_deleted([trial.id], write))
        if isinstance(event, Checkpointed):
            self._later(trial, TrialRecord.drop_old_checkpoints)
        elif isinstance(event, SourceChosen):
            self._chosen = self._chosen or event

    def _change_flags(self, trial: TrialData, cloned: TrialData | None) -> None:
        record = self._records[trial.id]
        if not record.run.exists:
            return
        if cloned:
            self._undone_clones.add(trial.id)  # unless the copy is made
            record.clone(self._records[cloned.id])
            self._undone_clones.remove(trial.id)
        record.write_flags_change(trial)
        self._command.set_flags(record.run, trial.flags)

    def _end(self, record: TrialRecord, ending: told.AttemptEnded) -> None:
        self._shown.pop(ending.trial.id, None)
        if ending.ended.fault in (Fault.SIGNALLED, Fault.LOST):
            self._stopped.pop(ending.trial.id, None)
        if ending.ended.overran and record.run.exists:
            record.drop_overrun()
        if ending.trial.source == OUTPUT.name and record.run.exists:
            self._command.keep_output_pattern(record.run)
        record.end(ending.trial, ending.ended.exit_code)
        if ending.outcome.is_retried:
            record.note(ending.outcome.message)

    def _check_stopped(self, trial_id: str) -> None:
        record, now = self._records.get(trial_id), time.monotonic()
        if not (record and record.is_live):
            return
        if record.run.exists and record.check_lock() and trial_id not in self._stopped:
            self._stopped[trial_id] = now
            record.run.mark_ended(-signal.SIGTERM.value)
        if not record.run.exists or now - self._stopped.get(trial_id, now) > _STOP_DELAY_SECONDS:
            self._commands.put(StopTrial(trial_id))
