"""Lets an `operation` dependency take the winner of a search."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from guild import cli, resolver, var
from guild.commands import run_impl

from guild_raytune.compat import patching
from guild_raytune.compat.guild.runs import Run
from guild_raytune.core.errors import UsageError
from guild_raytune.core.files import SEARCH_FILE

Trials = Callable[[Run], tuple[list[Run], Run | None]]  # of a search, and the one that has won


def install(trials_of: Trials) -> None:
    def resolve(guilds_own: Any, oprefs: Any, wanted: Any = None, status: Any = None) -> Any:
        try:
            found = _choose(oprefs, str(wanted or ""), trials_of)
        except UsageError as error:
            cli.error(str(error))
        return found.as_guild if found else guilds_own(oprefs, wanted, status)

    patching.wrap(run_impl, "_apply_dep_run_id", _record_id)
    patching.wrap(resolver, "marked_or_latest_run", resolve)
    patching.wrap(var, "_runs_for_parent", lambda own, *args: _with_trials(own(*args), trials_of))


def _record_id(guilds_own: Any, run_id: str, flag: str, flags: dict[str, Any]) -> None:
    """So that the run says which winner it took, and a re-run takes the same."""
    if str(flags.get(flag)).partition("-")[0] == "best":
        flags[flag] = run_id
    guilds_own(run_id, flag, flags)


def _with_trials(steps: list[Any], trials_of: Trials) -> list[Any]:
    """A step sees only the runs of earlier steps. Those of a search include its trials."""
    searches = [
        run for run in (Run(Path(step.dir)) for step in steps) if (run.ours / SEARCH_FILE).exists()
    ]
    return steps + [trial.as_guild for search in searches for trial in trials_of(search)[0]]


def _choose(oprefs: Sequence[Any], wanted: str, trials_of: Trials) -> Run | None:
    """None leaves the choice to Guild."""
    kind, _, prefix = wanted.partition("-")
    if kind == "best":
        searches = (run for run in Run.having(SEARCH_FILE) if run.id.startswith(prefix))
        matching = [run for run in searches if _runs(oprefs, run, trials_of)]
        if not matching or (prefix and len(matching) > 1):
            names = ", ".join(opref.op_name for opref in oprefs)
            raise UsageError(
                f"{wanted} must name one search of {names}, but {len(matching) or 'none'} match. "
                "'guild runs' lists the searches."
            )
        return _winner((_in_pipeline(matching) or matching)[-1], trials_of)
    if wanted or not os.environ.get("GUILD_RUNS_PARENT"):
        return None
    steps = [run for run in _in_pipeline(Run.having(SEARCH_FILE)) if _runs(oprefs, run, trials_of)]
    runs = resolver.matching_runs(oprefs) if steps else []
    if not runs or any(run.get("marked") for run in runs):
        return None
    is_trial = f"search-{steps[-1].short_id}" in (runs[0].get("tags") or [])
    return _winner(steps[-1], trials_of) if is_trial else None  # or a later step ran it alone


def _in_pipeline(runs: list[Run]) -> list[Run]:
    parent = os.environ.get("GUILD_RUNS_PARENT")
    steps = {path.resolve().name for path in Run.with_id(parent).dir.glob("*")} if parent else ()
    return [run for run in runs if run.id in steps]


def _runs(oprefs: Sequence[Any], search: Run, trials_of: Trials) -> bool:
    """Whether the search's trials are of one of those operations."""
    samples = [search.proto] if search.proto.exists else trials_of(search)[0][:1]
    wanted = map(resolver._resolve_opref, oprefs)
    return any(each.is_op_run(run.as_guild, match_regex=True) for each in wanted for run in samples)


def _winner(search: Run, trials_of: Trials) -> Run:
    if not (winner := trials_of(search)[1]):
        raise UsageError(f"search {search.short_id} has no winner. Name a run by its id.")
    if search.status == "running":
        cli.out(f"Warning: search {search.short_id} still runs, so its winner may change", err=True)
    return winner
