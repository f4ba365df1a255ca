"""Weights & Biases. What a script logs there is reported too, and still goes there."""

from typing import Any

from guild_raytune.client import tracker
from guild_raytune.compat import patching
from guild_raytune.core.scalars import Rank, Source

SOURCE = Source("wandb", "wandb.log", Rank.TRACKER)


def _log(wandbs_own: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = wandbs_own(*args, **kwargs)
    given = dict(zip(("self", "data", "step"), args, strict=False)) | kwargs
    tracker.report(SOURCE, given.get("data"), given.get("step"))
    return result


def _attach(module: Any) -> None:
    patching.wrap(module.Run, "log", _log)
    tracker.expect(SOURCE)


HOOKS = {
    "wandb.sdk.wandb_run": _attach,
    "wandb.sdk.lib.noop_run": lambda module: patching.wrap(module.NoopRun, "log", _log),  # disabled
}
PER_RUN_VARIABLES = ("WANDB_RUN_ID", "WANDB_RESUME", "WANDB_SERVICE")
