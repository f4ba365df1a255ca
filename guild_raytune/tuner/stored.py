"""Reads the files that Tune leaves of an experiment. Nothing is unpickled, and nothing changed."""

import contextlib
import csv
import io
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from guild_raytune.compat.ray import STEP
from guild_raytune.core.errors import UsageError

_TRIAL_FILES = ("result.json", "params.json", "progress.csv")


@dataclass
class StoredTrial:
    folder: Path
    config: dict[str, Any]
    results: list[dict[str, Any]]
    error: str = ""
    status: str | None = None  # as Tune last wrote it
    warnings: list[str] = field(default_factory=list)

    @property
    def first(self) -> dict[str, Any]:
        return self.results[0] if self.results else {}

    @property
    def last(self) -> dict[str, Any]:
        return self.results[-1] if self.results else {}

    @property
    def checkpoint(self) -> Path | None:
        return max(filter(Path.is_dir, self.folder.glob("checkpoint_[0-9]*")), default=None)


@dataclass
class StoredExperiment:
    folder: Path
    metric: str | None = None
    trials: dict[str, str | None] = field(default_factory=dict)  # each folder's name and status


def experiments(root: Path) -> Iterator[StoredExperiment]:
    found = defaultdict[Path, list[str]](list)
    for folder, children, names in os.walk(root):
        children.sort()
        if not set(_TRIAL_FILES).isdisjoint(names):
            found[Path(folder).parent].append(Path(folder).name)
            children.clear()
    for parent, names in found.items():
        yield from _sharing(parent, names)


def _sharing(folder: Path, names: list[str]) -> Iterator[StoredExperiment]:
    """Experiments of the same name share a folder, in which each driver has left a snapshot.

    Snapshots that have a trial in common belong to one experiment, which was restored.
    """
    groups: list[StoredExperiment] = []
    for path in sorted(folder.glob("experiment_state*.json")):
        metric, statuses = snapshot(path)
        group = next((each for each in groups if not statuses.keys().isdisjoint(each.trials)), None)
        if not group:
            groups.append(group := StoredExperiment(folder))
        group.metric, group.trials = metric or group.metric, group.trials | statuses
    for name in (name for name in names if all(name not in each.trials for each in groups)):
        alike = [g for g in groups if _driver(name) in map(_driver, g.trials)]
        if not alike and (_driver(name) or not groups):
            groups.append(StoredExperiment(folder))
        (alike or groups)[-1].trials[name] = None
    for group in groups:
        if trials := {name: group.trials[name] for name in names if name in group.trials}:
            yield StoredExperiment(folder, group.metric, trials)


def _driver(trial_folder: str) -> str | None:
    """Tune's default searcher begins the ids of one experiment's trials alike."""
    found = re.search(r"_([0-9a-f]{5})_\d{5}_", trial_folder)
    return found[1] if found else None


def snapshot(path: Path) -> tuple[str | None, dict[str, str | None]]:
    """The metric, and the status of each trial folder, as far as one of Tune's snapshots tells."""
    try:
        state = json.loads(path.read_bytes())
        entries = [e[0] for e in state.get("trial_data", [])] or state.get("checkpoints", [])
        trials = [json.loads(entry) if isinstance(entry, str) else entry for entry in entries]
        folders = [Path(t.get("relative_logdir") or t.get("logdir") or "").name for t in trials]
        metric = state.get("runner_data", {}).get("_metric")
        statuses = {name: t["status"] for name, t in zip(folders, trials, strict=True) if name}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None, {}
    return metric if isinstance(metric, str) else None, statuses


def read(folder: Path, status: str | None = None) -> StoredTrial:
    trial = StoredTrial(folder, {}, [], _text(folder / "error.txt"), status)
    if text := _text(folder / "result.json").strip():
        trial.results = list(_json_lines(text, trial.warnings))
    elif text := _text(folder / "progress.csv"):
        trial.results = _table(text, trial.warnings)
    try:
        config = json.loads(_text(folder / "params.json"))
    except ValueError:
        config = None
    last = trial.last
    columns = {n[7:].replace("/", "."): v for n, v in last.items() if n.startswith("config/")}
    choices = (config, last.get("config"), columns)
    trial.config = next(choice for choice in choices if isinstance(choice, dict))
    return trial


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", "replace")
    except FileNotFoundError:
        return ""


def _json_lines(text: str, warnings: list[str]) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(text.split("\n"), 1):
        try:
            result = json.loads(line) if line.strip() else None
        except ValueError:
            warnings.append(f"line {number} of result.json is torn, and was left out")
            continue
        if isinstance(result, dict):
            yield result


def _table(text: str, warnings: list[str]) -> list[dict[str, Any]]:
    """After a restore Tune can write values under the wrong headers, so each row is checked
    against what its bookkeeping columns must hold."""
    try:
        names, *rows = [row for row in csv.reader(io.StringIO(text, newline="")) if row] or [[]]
    except csv.Error as error:
        raise UsageError(f"progress.csv cannot be read: {error}") from None
    if STEP not in names:
        raise UsageError(
            f"progress.csv has no header as Tune writes it, with commas and the column {STEP}, "
            "and there is no result.json"
        )
    if rows and not text.endswith("\n"):  # a number that is cut short still reads as one
        warnings.append("the last row of progress.csv has no line end, and was left out as torn")
        rows.pop()
    results = []
    for number, row in enumerate(rows, 2):
        result = {name: _cell(cell) for name, cell in zip(names, row, strict=False) if cell}
        kinds = {STEP: int, "done": bool, "pid": int, "timestamp": int | float}
        fits = all(isinstance(result.get(n), kind) for n, kind in kinds.items() if n in names)
        if len(row) != len(names) or not fits:
            raise UsageError(
                f"row {number} of progress.csv does not fit its header, and there is no result.json"
            )
        results.append(result)
    return results


def _cell(text: str) -> Any:
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return {"True": True, "False": False}.get(text, text)
