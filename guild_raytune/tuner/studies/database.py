"""Reads the studies in an SQLite file of any Optuna release. Nothing in its folder is changed."""

import json
import math
import shutil
import sqlite3
import tempfile
from contextlib import closing
from datetime import timezone
from pathlib import Path
from typing import Any

from guild_raytune.core.errors import UsageError
from guild_raytune.tuner.studies.study import Distribution, Study, StudyTrial, time_of

HEADER = b"SQLite format 3\0"

_LOCK_SECONDS = 10
_INFINITE = {"INF_POS": math.inf, "INF_NEG": -math.inf}

Row = dict[str, Any]


def read(path: Path) -> list[Study]:
    try:
        with closing(sqlite3.connect(":memory:")) as snapshot:
            _copy(path.resolve(), snapshot)
            snapshot.row_factory = sqlite3.Row
            if not _rows(snapshot, "version_info") or not _has(snapshot, "studies"):
                raise UsageError(
                    f"{path} is an SQLite database, but not Optuna's. Name the file that was the "
                    "study's 'storage'."
                )
            return _studies(snapshot)
    except (sqlite3.Error, ValueError, LookupError, TypeError) as error:
        remedy = "Try again" if _is_locked(error) else "Check that Optuna can open it"
        raise UsageError(f"cannot read the database {path}: {error}. {remedy}.") from None


def _copy(path: Path, snapshot: sqlite3.Connection) -> None:
    """A database that may be in use is read under SQLite's locks. One that SQLite could open only
    by writing is in use by nobody, so its files can be copied."""
    with path.open("rb") as file:
        is_wal = file.read(19)[18:] == b"\2"
    if not is_wal or Path(f"{path}-shm").exists():
        try:
            return _back_up(f"{path.as_uri()}?mode=ro&readonly_shm=1", snapshot)
        except sqlite3.OperationalError as error:  # as when its writer was killed in a commit
            if _is_locked(error):
                raise
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("", "-wal", "-journal"):
            if (part := Path(f"{path}{suffix}")).exists():
                shutil.copyfile(part, Path(folder, f"copy{suffix}"))
        return _back_up(Path(folder, "copy").as_uri(), snapshot)


def _back_up(uri: str, snapshot: sqlite3.Connection) -> None:
    with closing(sqlite3.connect(uri, timeout=_LOCK_SECONDS, uri=True)) as source:
        source.execute("BEGIN")
        _has(source, "studies")  # takes the lock, for which `backup` would wait for ever
        source.backup(snapshot)


def _is_locked(error: Exception) -> bool:
    return "is locked" in str(error)


def _has(database: sqlite3.Connection, table: str) -> bool:
    query = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?"
    return bool(database.execute(query, [table]).fetchall())


def _rows(database: sqlite3.Connection, table: str, order: str = "rowid") -> list[Row]:
    """Releases differ in their tables and columns."""
    if not _has(database, table):
        return []
    return list(map(dict, database.execute(f"SELECT * FROM {table} ORDER BY {order}")))


def _studies(database: sqlite3.Connection) -> list[Study]:
    studies = {}
    for row in _rows(database, "studies"):
        maximizes = [row["direction"] == "MAXIMIZE"] if "direction" in row else []  # before 2.4
        studies[row["study_id"]] = Study(row["study_name"], maximizes)
    for study, row in _owned(studies, "study_id", _rows(database, "study_directions", "objective")):
        study.maximizes.append(row["direction"] == "MAXIMIZE")
    trials = _trials(database, studies)
    for owner, owners in (("study", studies), ("trial", trials)):
        for kind in ("user", "system"):
            rows = _rows(database, f"{owner}_{kind}_attributes")
            for each, row in _owned(owners, f"{owner}_id", rows):
                getattr(each, f"{kind}_attrs")[row["key"]] = json.loads(row["value_json"])
    return list(studies.values())


def _trials(database: sqlite3.Connection, studies: dict[int, Study]) -> dict[int, StudyTrial]:
    release = _rows(database, "version_info")[0]["library_version"]
    zone = timezone.utc if int(release.partition(".")[0]) >= 5 else None
    trials = {}
    for study, row in _owned(studies, "study_id", _rows(database, "trials")):
        started, ended = (time_of(row[f"datetime_{n}"], zone) for n in ("start", "complete"))
        trial = StudyTrial(row.get("number", len(study.trials)), row["state"], started, ended)
        if row.get("value") is not None:  # before 2.4
            trial.values.append(row["value"])
        study.trials.append(trial)
        trials[row["trial_id"]] = trial
    for trial, row in _owned(trials, "trial_id", _rows(database, "trial_params")):
        distribution = Distribution.parse(row["distribution_json"])
        trial.params[row["param_name"]] = distribution.value(row["param_value"])
    if not _has(database, "trial_intermediate_values"):  # before 2.4
        for trial, row in _owned(trials, "trial_id", _rows(database, "trial_values")):
            trial.intermediate[row["step"]] = _number(row, "value")
        return trials
    for trial, row in _owned(trials, "trial_id", _rows(database, "trial_values", "objective")):
        trial.values.append(_number(row, "value"))
    for trial, row in _owned(trials, "trial_id", _rows(database, "trial_intermediate_values")):
        trial.intermediate[row["step"]] = _number(row, "intermediate_value")
    return trials


def _owned(owners: dict[int, Any], column: str, rows: list[Row]) -> list[tuple[Any, Row]]:
    """Deleting a study or a trial by hand leaves its rows behind."""
    return [(owners[row[column]], row) for row in rows if row[column] in owners]


def _number(row: Row, column: str) -> float:
    if row[column] is None:
        return _INFINITE.get(row.get(f"{column}_type", ""), math.nan)
    return float(row[column])
