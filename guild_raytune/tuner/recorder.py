"""Turns what another tuner says of its trials into events, live or from its files."""

import hashlib
import math
import signal
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from guild_raytune.compat.guild.operation import describe_tune_trial, set_tune_flags
from guild_raytune.compat.guild.runs import Run, foreign_opref
from guild_raytune.compat.ray import STEP
from guild_raytune.core import checkpoints
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.events import Checkpointed, Ended, Event, Output, Scalars, Started
from guild_raytune.core.objective import Objective
from guild_raytune.core.rule import Rule
from guild_raytune.core.scalars import Scalar
from guild_raytune.core.states import State
from guild_raytune.core.values import as_flags
from guild_raytune.runner.terminal_filter import TerminalFilter
from guild_raytune.search.trial import Trial
from guild_raytune.search.trial_state import TrialData
from guild_raytune.store.search import SearchData, SearchRecord
from guild_raytune.store.trial import TrialRecord
from guild_raytune.tuner import results


def new_search(name: str, kind: str) -> SearchRecord:
    """For an experiment that has no Guild run of its own."""
    run = Run.new()
    run.create()
    run.set("started", int(time.time() * 1e6))
    run.mark_ended(0)
    search = SearchRecord(run, SearchData(kind))
    search.save()
    run.reveal(foreign_opref(name))
    return search


def exit_status(search: SearchRecord) -> int:
    """What the trials say of a search whose driver has ended."""
    if any(trial.state == State.INTERRUPTED for trial in search.trials):
        return -signal.SIGTERM.value
    return 1 if search.configurations and not search.has_completed_trial else 0


def origin(experiment: str, trial_folder: str) -> str:
    """An id for a Tune trial, which is the same whether it is recorded live or imported."""
    return hashlib.sha256(f"{experiment}/{trial_folder}".encode(errors="replace")).hexdigest()[:32]


class TuneRecorder:
    """The trials of one experiment."""

    def __init__(self, search: SearchRecord, objective: Objective | None) -> None:
        self.search = search
        self.by_origin = {trial.data.origin: trial for trial in search.trials}
        self._iterations: dict[TrialRecord, int] = {}
        self._trials: dict[TrialRecord, Trial] = {}
        self.set_objective(objective)

    def set_objective(self, objective: Objective | None) -> None:
        """With None, no trial wins. The objective applies to later results only."""
        self._objective = objective or Objective("")
        self.search.data.objective = str(self._objective)
        self.search.save()
        for trial in self._trials.values():
            trial.set_objective(self._objective)

    def trial(self, origin: str, config: Mapping[str, Any]) -> TrialRecord:
        """Its record, which is made if there is none. New flags are recorded as a change."""
        search, flags = self.search, as_flags(config)
        if not (record := self.by_origin.get(origin)):
            position = max(search.configurations, default=-1) + 1
            record = self.by_origin[origin] = search.add(
                TrialData(Run.new().id, position, flags, self._objective, origin=origin),
                search.run.opref,
                list(flags),
                lambda run: describe_tune_trial(run, flags, search.run),
            )
        if not (trial := self._trials.get(record)):
            trial = self._trials[record] = Trial(record.data)
            trial.replay(record.journal, None)
        trial.set_objective(self._objective)
        if repr(flags) != repr(trial.data.flags):
            trial.change_flags(flags)
            record.write_flags_change(trial.data)
            set_tune_flags(record.run, flags)
        return record

    def trial_anew(self, origin: str, config: Mapping[str, Any]) -> TrialRecord:
        """Its record, with nothing of what was recorded before."""
        if record := self.by_origin.get(origin):
            flags, known = as_flags(config), record.data
            record.data = TrialData(known.id, known.position, flags, self._objective, origin=origin)
            record.journal.replace([])
            set_tune_flags(record.run, flags)
            self._trials.pop(record, None)
        return self.trial(origin, config)

    def begin_imported(self, record: TrialRecord, node: str, when: float | None) -> None:
        self.apply(record, Started(node, Allocation()), when or time.time())
        record.run.unset("allocation")  # which no tuner's files tell

    def apply(self, record: TrialRecord, event: Event, when: float | None = None) -> None:
        """With `when`, it happened at that time, and the trial no longer runs."""
        self._trials[record].apply(event, when or time.time())
        record.write(self._trials[record].data, event, is_live=when is None)

    def amend_attempt(self, record: TrialRecord, **fields: Any) -> None:
        self._trials[record].amend_attempt(**fields)

    def repeat_from(self, record: TrialRecord, at: int) -> None:
        """Drops the scalars from that step on, which the trial is about to report again."""
        record.journal.rewrite(sum((scalar.at or 0) < at for scalar in record.journal), -math.inf)
        self._trials[record].replay(record.journal, None)

    def result(self, record: TrialRecord, result: Mapping[str, Any], when: float) -> None:
        """A step that comes again replaces the earlier one, and those after it."""
        last = self._iterations.get(record)
        at = int(result.get(STEP) or (last or 0) + 1)
        may_repeat = len(record.data.attempts) > 1 if last is None else at <= last
        if may_repeat:
            self.repeat_from(record, at)
        self._iterations[record] = at
        objective, step = self._objective.name, self._trials[record].data.steps + 1
        scalars = [
            Scalar(name, value, when, at, step=step if name == objective else 0)
            for name, value in results.metrics(result, objective).items()
        ]
        self.apply(record, Scalars(scalars))

    def checkpoint(self, record: TrialRecord, folder: Path, may_link: bool) -> None:
        """The run keeps one. Tune's storage holds as many as the script asked for."""
        if folder.is_dir():
            path = checkpoints.store(record.run.dir, record.data.steps, folder, may_link)
            self.apply(record, Checkpointed(path, record.data.steps, time.time()))
            record.drop_old_checkpoints(Rule())

    def output(self, record: TrialRecord, text: str, stream: int) -> None:
        terminal = TerminalFilter()
        lines = terminal.write(text.encode(errors="replace")) + terminal.close()
        self.apply(record, Output(lines.encode(), stream, time.time()))

    def end(
        self, record: TrialRecord, ended: Ended, is_retried: bool = False, when: float | None = None
    ) -> None:
        trial = self._trials[record]
        retries = trial.data.failures + 1 if is_retried else 0  # Tune has decided
        trial.end_attempt(ended, when or time.time(), retries)
        record.end(trial.data, ended.exit_code, when)
        if record.state != State.WAITING:
            self.search.rank(record)

    def finish(self) -> None:
        """Infers the searched flags from all trials, and shortens cut-off labels to those flags."""
        self.search.infer_space()
        for record in self._trials:
            if record.run.get("label", "").endswith("..."):
                set_tune_flags(record.run, record.data.flags, self.search.data.space)
        self.search.rank_anew()
