"""Turns what Tune says of its trials into events, live or from an experiment's files."""

import hashlib
import signal
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from guild_raytune import checkpoints
from guild_raytune.events import Checkpointed, Objective, Output, Scalar, Scalars, State
from guild_raytune.guildapi.operation import describe_native, set_native_flags
from guild_raytune.guildapi.runs import Run, foreign_opref
from guild_raytune.native import results
from guild_raytune.rayapi import STEP
from guild_raytune.record.search import SearchData, SearchRecord
from guild_raytune.record.trial import TrialData, TrialRecord
from guild_raytune.trial.screen import Screen
from guild_raytune.values import as_flags


def new_search(name: str, kind: str, started: float | None = None) -> SearchRecord:
    """For an experiment that has no Guild run of its own."""
    run = Run.new()
    run.create()
    run.set("started", int((started or time.time()) * 1e6))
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
    """What tells a Tune trial from all others, live and on disk."""
    return hashlib.sha256(f"{experiment}/{trial_folder}".encode(errors="replace")).hexdigest()[:32]


class NativeRecorder:
    """The trials of one experiment."""

    def __init__(self, search: SearchRecord, objective: Objective | None) -> None:
        self.search = search
        self.by_origin = {trial.data.origin: trial for trial in search.trials}
        self._iterations: dict[TrialRecord, int] = {}
        self._records: set[TrialRecord] = set()
        self.set_objective(objective)

    def set_objective(self, objective: Objective | None) -> None:
        """With None, no trial wins. It holds for the results that come from now on."""
        self._objective = objective or Objective("")
        self.search.data.objective = str(self._objective)
        self.search.save()
        for record in self._records:
            record.data.objective = str(self._objective)

    def trial(self, origin: str, config: Mapping[str, Any]) -> TrialRecord:
        """Its record, which is made if there is none. New flags are recorded as a change."""
        search, flags = self.search, as_flags(config)
        if not (record := self.by_origin.get(origin)):
            run, position = Run.new(), max(search.configurations, default=-1) + 1
            data = TrialData(search.run.id, position, flags, str(self._objective), origin=origin)
            record = self.by_origin[origin] = search.add(
                run,
                data,
                search.run.opref,
                list(flags),
                lambda: describe_native(run, flags, search.run),
            )
        elif repr(flags) != repr(record.data.flags):
            record.change(flags)
            set_native_flags(record.run, flags)
        self._records.add(record)
        record.data.objective = str(self._objective)
        record.keep_checkpoints = 1  # Tune's storage holds as many as the script asked for
        return record

    def result(self, record: TrialRecord, result: Mapping[str, Any], when: float) -> None:
        """A step that comes again replaces the earlier one, and those after it."""
        last = self._iterations.get(record)
        at = int(result.get(STEP) or (last or 0) + 1)
        may_repeat = len(record.data.attempts) > 1 if last is None else at <= last
        if may_repeat:
            record.repeat_from(at)
        self._iterations[record] = at
        name = self._objective.name
        found = results.metrics(result, name).items()
        record.apply(Scalars([Scalar(n, value, when, at, step=n == name) for n, value in found]))

    def checkpoint(self, record: TrialRecord, folder: Path, may_link: bool) -> None:
        if folder.is_dir():
            path = checkpoints.store(record.run.dir, record.data.steps, folder, may_link)
            record.apply(Checkpointed(path, record.data.steps, time.time()))

    def output(self, record: TrialRecord, text: str, stream: int) -> None:
        screen = Screen()
        lines = screen.write(text.encode(errors="replace")) + screen.close()
        record.apply(Output(lines.encode(), stream, time.time()))

    def end(
        self, record: TrialRecord, state: State, message: str = "", when: float | None = None
    ) -> None:
        record.end(state, message=message, when=when)
        if state != State.WAITING:
            self.search.rank(record)

    def finish(self) -> None:
        """Now that all trials are known, so is what was searched."""
        self.search.infer_space()
        self.search.rank_anew()
