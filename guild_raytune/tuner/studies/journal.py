"""Reads the studies in an Optuna journal file, by replaying its operations as Optuna does."""

import enum
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from guild_raytune.core.errors import UsageError
from guild_raytune.tuner.studies.study import (
    COMPLETE,
    FAIL,
    PRUNED,
    RUNNING,
    WAITING,
    Distribution,
    Study,
    StudyTrial,
    time_of,
)

MARK = b'"op_code"'

_STATES = (RUNNING, COMPLETE, PRUNED, FAIL, WAITING)  # by Optuna's numbers
_MAXIMIZE = 2

Entry = dict[str, Any]


class _Op(enum.IntEnum):
    CREATE_STUDY = 0
    DELETE_STUDY = 1
    STUDY_USER_ATTR = 2
    STUDY_SYSTEM_ATTR = 3
    CREATE_TRIAL = 4
    PARAM = 5
    STATE = 6
    INTERMEDIATE = 7
    USER_ATTR = 8
    SYSTEM_ATTR = 9
    DISCARD_TRIALS = 10  # which Optuna ignores


def read(path: Path, warn: Callable[[str], None]) -> list[Study]:
    """Only the last line may be torn. Ids follow from the order, so no other can be left out."""
    replay, torn = _Replay(), 0
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            if torn:
                raise _unreadable(path, torn)
            try:
                replay.apply(json.loads(line))
            except json.JSONDecodeError:
                torn = number
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                raise _unreadable(path, number) from None
    if torn:
        warn(f"the last line of {path} is torn, and was left out")
    return list(replay.studies.values())


def _unreadable(path: Path, number: int) -> UsageError:
    return UsageError(
        f"line {number} of {path} is not an operation of an Optuna journal. Mend that line, or "
        "import a copy that ends before it."
    )


class _Replay:
    """A worker writes an operation before it checks it, so a journal holds rejected ones too."""

    def __init__(self) -> None:
        self.studies: dict[int, Study] = {}
        self._created = 0
        self._trials: dict[int, tuple[int, StudyTrial]] = {}  # each with its study's id
        self._distributions: dict[tuple[int, str], Distribution] = {}

    def apply(self, entry: Entry) -> None:
        op = _Op(entry["op_code"])
        if op == _Op.CREATE_STUDY:
            self._create_study(entry)
        elif op <= _Op.CREATE_TRIAL:
            if entry["study_id"] in self.studies:
                self._change_study(op, entry["study_id"], entry)
        elif op != _Op.DISCARD_TRIALS and entry["trial_id"] in self._trials:
            study_id, trial = self._trials[entry["trial_id"]]
            if not trial.is_finished:
                self._change_trial(op, study_id, trial, entry)

    def _create_study(self, entry: Entry) -> None:
        if all(study.name != entry["study_name"] for study in self.studies.values()):
            maximizes = [direction == _MAXIMIZE for direction in entry["directions"]]
            self.studies[self._created] = Study(str(entry["study_name"]), maximizes)
            self._created += 1

    def _change_study(self, op: _Op, study_id: int, entry: Entry) -> None:
        match op:
            case _Op.DELETE_STUDY:
                del self.studies[study_id]
            case _Op.STUDY_USER_ATTR:
                self.studies[study_id].user_attrs |= entry["user_attr"]
            case _Op.STUDY_SYSTEM_ATTR:
                self.studies[study_id].system_attrs |= entry["system_attr"]
            case _Op.CREATE_TRIAL:
                self._create_trial(study_id, entry)

    def _create_trial(self, study_id: int, entry: Entry) -> None:
        trials, value = self.studies[study_id].trials, entry.get("value")
        trial = StudyTrial(
            len(trials),
            _STATES[entry.get("state", 0)],
            time_of(entry["datetime_start"]),
            time_of(entry.get("datetime_complete")),
            values=list(map(float, entry.get("values") or ([] if value is None else [value]))),
            intermediate={
                int(n): float(v) for n, v in entry.get("intermediate_values", {}).items()
            },
            user_attrs=entry.get("user_attrs", {}),
            system_attrs=entry.get("system_attrs", {}),
        )
        for name, stored in entry.get("params", {}).items():
            distribution = Distribution.parse(entry["distributions"][name])
            self._distributions.setdefault((study_id, name), distribution)
            trial.params[name] = distribution.value(stored)
        trials.append(trial)
        self._trials[len(self._trials)] = study_id, trial

    def _change_trial(self, op: _Op, study_id: int, trial: StudyTrial, entry: Entry) -> None:
        match op:
            case _Op.PARAM:
                name, distribution = entry["param_name"], Distribution.parse(entry["distribution"])
                if self._distributions.setdefault((study_id, name), distribution) == distribution:
                    trial.params[str(name)] = distribution.value(entry["param_value_internal"])
            case _Op.STATE if _STATES[entry["state"]] != trial.state:
                trial.state = _STATES[entry["state"]]
                trial.started = time_of(entry.get("datetime_start")) or trial.started
                trial.ended = time_of(entry.get("datetime_complete"))
                trial.values = list(map(float, entry["values"] or trial.values))
            case _Op.INTERMEDIATE:
                trial.intermediate[int(entry["step"])] = float(entry["intermediate_value"])
            case _Op.USER_ATTR:
                trial.user_attrs |= entry["user_attr"]
            case _Op.SYSTEM_ATTR:
                trial.system_attrs |= entry["system_attr"]
