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


HOOKS = {"hydra._internal.hydra": lambda module: patching.wrap(module.Hydra, "run", _run)}
