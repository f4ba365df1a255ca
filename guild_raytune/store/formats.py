"""The plugin's own files in a run are JSON, and carry the version of their format."""

import json
from pathlib import Path
from typing import Any

from guild_raytune.compat.guild.runs import Run
from guild_raytune.core.errors import UsageError
from guild_raytune.core.files import FORMAT, check_format, write_whole
from guild_raytune.core.objective import Objective
from guild_raytune.core.rule import Values
from guild_raytune.core.scalars import Progress
from guild_raytune.core.states import CutBy, State
from guild_raytune.metrics import values
from guild_raytune.runner.last_error import LastError
from guild_raytune.search.trial_state import TrialData
from guild_raytune.store.journal import Journal

_PLAIN_FIELDS = ("position", "flags", "member", "origin", "message", "source", "failures")


def save(path: Path, data: dict[str, Any]) -> None:
    write_whole(path, json.dumps({"format": FORMAT} | data, default=str))


def load(path: Path) -> dict[str, Any]:
    try:
        data = json.loads(path.read_bytes())
        version = data.pop("format")
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UsageError(f"{path} is damaged. Restore it, or delete that run.") from None
    check_format(path, version)
    return data


def save_trial(
    path: Path, search_id: str, trial: TrialData, checkpoints: list[dict[str, Any]]
) -> None:
    plain = {name: getattr(trial, name) for name in (*_PLAIN_FIELDS, "attempts", "changes")}
    named: dict[str, Any] = {
        "search": search_id,
        "objective": str(trial.objective),
        "state": trial.state.value,
    }
    named |= {"cause": trial.cause, "cut_by": trial.cut_by and trial.cut_by.value}
    named |= {"metrics": trial.metrics, "stepped": trial.stepped, "values": vars(trial.values)}
    save(path, named | plain | vars(trial.progress) | {"checkpoints": checkpoints})


def load_trial(path: Path, run: Run) -> tuple[str, TrialData, list[dict[str, Any]]]:
    """The id of its search, its state, and its checkpoints."""
    stored = load(path)
    if "metrics" not in stored:  # the first release stored neither these nor the cause
        stored["metrics"] = {scalar.name: scalar.value for scalar in Journal(run)}
        if stored["state"] == State.FAILED.value:
            stored["cause"] = LastError(1, "\n".join(run.last_lines(20))).cause
    objective = Objective.parse(stored["objective"])
    if "values" not in stored:  # format 1
        (record := values.Record()).add(Journal(run))
        stored["values"] = vars(values.of(record, objective))
    trial = TrialData(
        id=run.id,
        objective=objective,
        values=Values(**stored["values"]),
        state=State(stored["state"]),
        metrics=stored["metrics"],
        stepped=stored.get("stepped"),
        cause=stored.get("cause", ""),
        cut_by=CutBy(stored["cut_by"]) if stored.get("cut_by") else None,
        progress=Progress(**{name: stored[name] for name in vars(Progress()) if name in stored}),
        attempts=tuple(stored["attempts"]),
        changes=tuple(stored["changes"]),
        **{name: stored[name] for name in _PLAIN_FIELDS},
    )
    return stored["search"], trial, stored["checkpoints"]
