"""Imports the studies in an Optuna file, without Optuna. Each becomes a search."""

import functools
import hashlib
import math
from pathlib import Path

from guild_raytune.core import exit_handling, privacy
from guild_raytune.core.errors import UsageError
from guild_raytune.core.events import Ended, Scalars
from guild_raytune.core.scalars import Scalar
from guild_raytune.core.states import StopReason
from guild_raytune.core.values import Flags, as_flags
from guild_raytune.reporting.formatting import printable
from guild_raytune.store.search import SearchRecord
from guild_raytune.store.trial import TrialRecord
from guild_raytune.tuner import imported_search, recorder
from guild_raytune.tuner.imported_search import ImportedTrial
from guild_raytune.tuner.recorder import TuneRecorder
from guild_raytune.tuner.studies import database, journal, scalars
from guild_raytune.tuner.studies.study import COMPLETE, FAIL, PRUNED, WAITING, Study, StudyTrial

_STOP_REASONS = {COMPLETE: None, PRUNED: StopReason.PRUNE}
_ZONE_SECONDS = 900  # time zones differ by multiples of this

Trials = dict[str, StudyTrial]  # by origin


def read(path: Path) -> list[Study]:
    try:
        with path.open("rb") as file:
            start = file.read(4096)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. Make it readable.") from None
    if start.startswith(database.HEADER):
        return database.read(path)
    if journal.MARK in start:
        return journal.read(path, lambda warning: print(f"Warning: {printable(warning)}"))
    raise UsageError(
        f"{path} is neither an SQLite file nor a journal file of Optuna's. Name the file that was "
        "the study's 'storage', or a folder of Tune's results."
    )


def import_file(path: Path) -> bool:
    """Returns whether no study was left out."""
    if not (studies := [study for study in read(path) if study.trials]):
        raise UsageError(f"{path} holds no study that has a trial. Import it once a trial has run.")
    searches = [search for search in SearchRecord.all() if search.data.kind == "import"]
    is_whole = True
    for study in studies:
        name = privacy.mask_named(printable(study.name))
        if problem := _problem(study):
            exit_handling.complain(f"left out the study {name}: {problem}")
            is_whole = False
        else:
            _import(name, study, searches)
    return is_whole


def _problem(study: Study) -> str | None:
    if "multi_objective:study:directions" in study.system_attrs:
        return "it was made with the old optuna.multi_objective, whose values are not read"
    for trial in study.trials:
        if trial.state == COMPLETE and len(trial.values) != len(study.maximizes):
            return f"its trial {trial.number} is complete, but lacks one value for each direction"
    return None if study.maximizes else "it has no direction"


def _import(name: str, study: Study, searches: list[SearchRecord]) -> None:
    trials = {
        recorder.origin(f"optuna:{study.name}", str(n)): t for n, t in enumerate(study.trials)
    }
    same = (each for each in searches if _is_same(each, trials))
    search = max(same, key=lambda each: len(each.trials), default=None)
    if search and _is_ahead(search, trials):
        print(f"{name}: search {search.run.short_id} has a later state of it, and stays as it is")
        return
    goals, has_curve = scalars.goals_of(study), scalars.reports_objective(study)
    imported = {}
    for origin, trial in trials.items():
        found = scalars.of(trial, goals, has_curve)
        content = trial.state, _flags(trial), trial.user_attrs, goals, [s[:2] for s in found]
        mark = hashlib.sha256(ascii(content).encode()).hexdigest()[:16]
        imported[origin] = ImportedTrial(mark, functools.partial(_record, origin, trial, found))
    search = search or recorder.new_search(name, "import")
    search.run.set("user_attrs", privacy.masked_flags(study.user_attrs))
    is_changed = imported_search.update(name, search, goals, imported)
    if is_changed and not has_curve and any(trial.intermediate for trial in study.trials):
        print(
            "  No more than half of the completed trials return a value that they reported, so the "
            f"intermediate values are kept apart, as the scalar {scalars.INTERMEDIATE}."
        )


def _is_same(search: SearchRecord, trials: Trials) -> bool:
    """Studies of one name are told apart by the microseconds at which their trials began. Optuna
    may have stored those in local time, so the time zone is left out."""
    shared = [(t.data, trials[t.data.origin]) for t in search.trials if t.data.origin in trials]
    gaps = [
        math.remainder(known.attempts[0]["started"] - trial.started, _ZONE_SECONDS)
        for known, trial in shared
        if known.attempts and trial.started and trial.state != WAITING
    ]
    if gaps:
        return all(abs(gap) < 1e-5 for gap in gaps)
    return bool(shared) and all(
        not known.attempts and known.flags.items() <= as_flags(_flags(trial)).items()
        for known, trial in shared
    )


def _is_ahead(search: SearchRecord, trials: Trials) -> bool:
    """Whether the file is an older copy."""
    for known in search.trials:
        trial = trials.get(known.data.origin or "")
        if not trial or (known.state.final and not trial.is_finished):
            return True
    return False


def _flags(trial: StudyTrial) -> Flags:
    """A trial that was enqueued has no parameters until it asks for them."""
    fixed = {} if trial.is_finished else trial.system_attrs.get("fixed_params", {})
    return dict(sorted((fixed | trial.params).items()))


def _record(
    origin: str, trial: StudyTrial, found: list[Scalar], recording: TuneRecorder
) -> TrialRecord:
    record = recording.trial_anew(origin, _flags(trial))
    record.run.set("optuna_number", trial.number)
    record.run.set("user_attrs", privacy.masked_flags(trial.user_attrs))
    if trial.state == WAITING:
        record.end(record.data)
        return record
    started = trial.started or trial.ended
    recording.begin_imported(record, "", started)
    recording.apply(record, Scalars(found))
    if trial.state == FAIL:
        reason = str(trial.system_attrs.get("fail_reason", "Optuna does not store why it failed"))
        ended = Ended(1, message=privacy.mask_named(reason))
    else:
        ended = Ended(0, _STOP_REASONS.get(trial.state, StopReason.INTERRUPT))
    recording.end(record, ended, when=trial.ended or started)
    return record
