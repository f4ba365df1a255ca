"""Lets an `operation` dependency take the winner of a search."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guild import cli, config, resolver, var
from guild.commands import run_impl

from guild_raytune.compat import patching
from guild_raytune.compat.guild import trial_outputs
from guild_raytune.compat.guild.runs import Run
from guild_raytune.core.errors import UsageError
from guild_raytune.core.files import SEARCH_FILE


@dataclass(frozen=True)
class Standing:
    """A search's trials and its winner so far."""

    trials: list[Run]
    winner: Run | None
    has_values: bool  # it has none if it has no objective, or only staged its trials


StandingOf = Callable[[Run], Standing]


def install(standing_of: StandingOf) -> None:
    def resolve(guilds_own: Any, oprefs: Any, wanted: Any = None, status: Any = None) -> Any:
        try:
            found = _choose(oprefs, str(wanted or ""), status, standing_of)
        except UsageError as error:
            cli.error(str(error))
        return found.as_guild if found else guilds_own(oprefs, wanted, status)

    trial_outputs.install()
    patching.wrap(run_impl, "_apply_dep_run_id", _record_id)
    patching.wrap(resolver, "marked_or_latest_run", resolve)
    patching.wrap(var, "_runs_for_parent", lambda own, *args: _with_trials(own(*args), standing_of))


def _record_id(guilds_own: Any, run_id: str, flag: str, flags: dict[str, Any]) -> None:
    """So that the run says which winner it took, and a re-run takes the same."""
    if str(flags.get(flag)).partition("-")[0] == "best":
        flags[flag] = run_id
    guilds_own(run_id, flag, flags)


def _with_trials(steps: list[Any], standing_of: StandingOf) -> list[Any]:
    """A step sees only the runs of earlier steps. Those of a search include its trials."""
    runs = (Run(Path(step.dir)) for step in steps)
    searches = [run for run in runs if (run.ours / SEARCH_FILE).exists()]
    return steps + [trial.as_guild for search in searches for trial in standing_of(search).trials]


def _choose(oprefs: Sequence[Any], wanted: str, status: Any, standing_of: StandingOf) -> Run | None:
    """None leaves the choice to Guild."""
    kind, _, prefix = wanted.partition("-")
    if kind == "best":
        searches = (run for run in Run.having(SEARCH_FILE) if run.id.startswith(prefix))
        matching = [run for run in searches if _is_search_of(oprefs, run, standing_of)]
        if not matching or (prefix and len(matching) > 1):
            names = ", ".join(opref.op_name for opref in oprefs)
            raise UsageError(
                f"{wanted} must name one search of {names}, but {len(matching) or 'none'} match. "
                "'guild runs' lists the searches."
            )
        search = (_in_pipeline(matching) or _of_this_project(matching) or matching)[-1]
        return _winner(search, standing_of(search))
    if wanted:
        return None
    runs = [Run(Path(run.dir)) for run in resolver.matching_runs(oprefs, None, status)]
    if not runs or any(run.get("marked") for run in runs):
        return None
    own = _of_this_project(runs) or runs
    if not (_is_trial(runs[0]) or _is_trial(own[0])):
        return None
    return _in_place_of_latest(own, standing_of) or own[0]


def _of_this_project(runs: list[Run]) -> list[Run]:
    """Guild goes by an operation's name alone, and many projects have a `train`."""
    here = Path(config.cwd()).resolve()
    return [r for r in runs if (r.proto if r.proto.exists else r).project_dir.resolve() == here]


def _is_trial(run: Run) -> bool:
    return any(tag.startswith("search-") for tag in run.get("tags", []))


def _in_place_of_latest(runs: list[Run], standing_of: StandingOf) -> Run | None:
    """The winner of the search that made the first of `runs`, if that is a trial."""
    latest, tags = runs[0], runs[0].get("tags", [])
    for search in Run.having(SEARCH_FILE):
        if f"search-{search.short_id}" in tags:
            standing = standing_of(search)
            if latest.id not in {trial.id for trial in standing.trials}:
                return None
            if latest.status == "completed" and not (standing.has_values or latest.get("pruned")):
                return None
            return _winner(search, standing)
    # The search was deleted, but its winner still has the tag.
    wanted = {tag.replace("search-", "best-", 1) for tag in tags if tag.startswith("search-")}
    return next((run for run in reversed(runs) if wanted.intersection(run.get("tags", []))), None)


def _in_pipeline(runs: list[Run]) -> list[Run]:
    parent = os.environ.get("GUILD_RUNS_PARENT")
    if not parent:
        return []
    steps = {path.resolve().name for path in Run.with_id(parent).dir.glob("*")}
    return [run for run in runs if run.id in steps]


def _is_search_of(oprefs: Sequence[Any], search: Run, standing_of: StandingOf) -> bool:
    samples = [search.proto] if search.proto.exists else standing_of(search).trials[:1]
    wanted = map(resolver._resolve_opref, oprefs)
    return any(each.is_op_run(run.as_guild, match_regex=True) for each in wanted for run in samples)


def _winner(search: Run, standing: Standing) -> Run:
    if not (winner := standing.winner):
        raise UsageError(f"search {search.short_id} has no winner. Name a run by its id.")
    if search.status == "running":
        cli.out(f"Warning: search {search.short_id} still runs, so its winner may change", err=True)
    return winner
