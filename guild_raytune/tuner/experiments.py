"""Imports the Tune experiments in a folder. Each becomes a search."""

import functools
from pathlib import Path

from guild_raytune.core import exit_handling
from guild_raytune.core.errors import UsageError
from guild_raytune.core.objective import Objective
from guild_raytune.core.text import did_you_mean
from guild_raytune.plan.goals import Goals
from guild_raytune.reporting import formatting
from guild_raytune.reporting.analysis import Analysis
from guild_raytune.reporting.console import summary
from guild_raytune.reporting.console.printer import Console
from guild_raytune.search import outcome
from guild_raytune.store.search import SearchRecord
from guild_raytune.tuner import imported_search, importer, recorder, results, stored
from guild_raytune.tuner.imported_search import ImportedTrial
from guild_raytune.tuner.recorded import RecordedTrials


def import_folder(path: Path, asked: Objective | None) -> bool:
    """Returns whether no trial was left out."""
    if not (experiments := list(stored.experiments(path))):
        raise UsageError(
            f"{path} holds no Tune results: no folder in it has a result.json. Name an "
            "experiment's folder, or one above it such as ~/ray_results. For Optuna, name the "
            "study's file."
        )
    refused, recorded = 0, RecordedTrials()
    for experiment in experiments:
        trials = {}
        for trial_name, status in experiment.trials.items():
            try:
                trial = stored.read(trial_folder := experiment.folder / trial_name, status)
                trials[recorded.origin_of(trial)] = trial
            except (UsageError, OSError) as problem:
                exit_handling.complain(f"left out {trial_folder}: {problem}")
                refused += 1
            else:
                for warning in trial.warnings:
                    print(f"Warning: in {formatting.printable(trial_folder.name)}, {warning}")
        if asked and len(experiments) == 1:
            _check_objective(asked, list(trials.values()))
        if trials:
            search = recorded.search_of(list(trials))
            _import(experiment.folder.name, trials, search, asked, experiment.metric)
    return not refused


def _check_objective(objective: Objective, trials: list[stored.StoredTrial]) -> None:
    seen = {n for t in trials for row in t.results for n in results.metrics(row, objective.name)}
    if objective.name not in seen:
        raise UsageError(
            f"no trial has the scalar '{objective.name}'.{did_you_mean(objective.name, seen)} "
            f"They have: {', '.join(sorted(seen)) or 'none'}."
        )


def _import(
    name: str,
    trials: dict[str, stored.StoredTrial],
    search: SearchRecord | None,
    asked: Objective | None,
    metric: str | None,
) -> None:
    if search and search.data.kind != "import":
        print(
            f"{formatting.printable(name)}: was recorded as it ran, as search {search.run.short_id}"
        )
        return
    earlier = search and search.data.objective and Objective.parse(search.data.objective)
    lasts = (row for trial in trials.values() for row in trial.results[-1:])
    objective = asked or earlier or results.objective(metric, None, lasts)  # Tune stores no mode
    search = search or recorder.new_search(name, "import")
    longest, imported = max(map(importer.length, trials.values())), {}
    for origin, trial in trials.items():
        ended = importer.ending_of(trial, longest)
        mark = [len(trial.results), outcome.decide(ended).state.value, str(objective or "")]
        record = functools.partial(importer.record, origin=origin, trial=trial, ended=ended)
        imported[origin] = ImportedTrial(mark, record)
    goals = Goals(objective) if objective else None
    is_changed = imported_search.update(name, search, goals, imported)
    if is_changed and (doubt := _doubt_about_winner(search)):
        Console(search).say(doubt)


def _doubt_about_winner(search: SearchRecord) -> str | None:
    """That a short trial was pruned is a guess, since it may have reached the script's goal."""
    leader = min(search.scores(), key=lambda score: score.loss, default=None)
    if not (leader and search.best and leader.loss < search.best.loss):
        return None
    described = summary.describe(Analysis(search), leader)
    return (
        f"Warning: a trial that Tune stopped sooner has a better value: "
        f"{described}. Tune does not store why, so it counts as pruned. If "
        "it had reached the goal of a 'stop' condition, it is the true winner."
    )
