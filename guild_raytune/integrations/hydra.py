"""Hydra. What the main function returns is the objective, as it is for Hydra's own sweepers."""

from collections.abc import Mapping
from typing import Any

from guild_raytune.client import connection
from guild_raytune.compat import patching
from guild_raytune.core.scalars import Rank, Source
from guild_raytune.core.statements import Says
from guild_raytune.core.values import as_scalars

SOURCE = Source("hydra", "what Hydra's main function returns", Rank.FRAMEWORK)
_EVIDENCE = "its main function returns it"


def _run(hydras_own: Any, /, *args: Any, **kwargs: Any) -> Any:
    job = hydras_own(*args, **kwargs)
    value, trial = job.return_value, connection.current()
    if not connection.is_first_rank() or isinstance(value, int):  # that is an exit status
        return job
    if isinstance(value, Mapping) and (metrics := as_scalars(value)):
        trial.state(SOURCE, Says.CLOSING, _EVIDENCE, metrics)
    elif number := as_scalars({"": value}):
        trial.state(SOURCE, Says.RETURNED, _EVIDENCE, number)
    return job


def _run_and_report(hydras_own: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Hydra prints its own error and a hint, and hides the error that led to it."""
    try:
        return hydras_own(*args, **kwargs)
    except SystemExit as request:
        if isinstance(error := request.__context__, Exception) and _is_hydras(error):
            connection.current().send(cause=_cause(error))
        raise


def _is_hydras(error: BaseException) -> bool:
    return type(error).__module__.startswith("hydra.")


def _cause(error: BaseException) -> str:
    first = str(error).strip().partition("\n")[0].partition(", set env var")[0].rstrip(":")
    root = error
    while root.__cause__:
        root = root.__cause__
    if _is_hydras(root) or not first:
        return f"{type(error).__name__}: {first}"
    return f"{type(root).__name__}: {' '.join(str(root).split())[:200]} ({first})"


HOOKS = {
    "hydra._internal.hydra": lambda module: patching.wrap(module.Hydra, "run", _run),
    "hydra._internal.utils": lambda m: patching.wrap(m, "run_and_report", _run_and_report),
}
