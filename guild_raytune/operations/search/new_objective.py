"""A restart with another objective, which ranks the stored trials again."""

from typing import Any

from guild_raytune.core.errors import UsageError
from guild_raytune.core.states import State
from guild_raytune.plan.plan import Plan
from guild_raytune.reporting.console import missing_objective
from guild_raytune.store import compare_columns, rereading
from guild_raytune.store.search import SearchRecord
from guild_raytune.store.trial import TrialRecord


def apply(search: SearchRecord, plan: Plan, patterns: list[Any] | None) -> None:
    """It changes nothing if the trials that have completed do not give that objective."""
    objective = plan.objective
    completed = [trial for trial in search.trials if _has_finished(trial)]
    for trial in completed[:1]:
        found = rereading.reread(trial, objective.name, patterns)
        if found.problem or not found.has_steps:
            raise UsageError(found.problem or missing_objective.explain([trial], objective.name))
    columns = compare_columns.of(list(search.data.space), objective, len(plan.members), plan.goals)
    for trial in search.trials:
        if trial.objective.name == objective.name:
            trial.reread(objective, list(trial.journal), trial.data.source)
        else:
            found = rereading.reread(trial, objective.name, patterns)
            trial.reread(objective, found.scalars, found.source)
        trial.run.set("compare", columns)
        search.refresh_scalars(trial)


def _has_finished(trial: TrialRecord) -> bool:
    is_unread = any(attempt.get("finished") for attempt in trial.data.attempts[-1:])
    return trial.state == State.COMPLETED or is_unread
