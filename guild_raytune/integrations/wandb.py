"""Weights & Biases. What a script logs there is reported too, and still goes there."""

import dataclasses
import fnmatch
import inspect
from typing import Any

from guild_raytune.client import connection, tracker
from guild_raytune.compat import patching
from guild_raytune.core.scalars import Rank, Source
from guild_raytune.core.statements import Says
from guild_raytune.core.values import as_scalars

SOURCE = Source("wandb", "wandb.log", Rank.TRACKER)

_missing_logins: list[Exception] = []


def _log(wandbs_own: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = wandbs_own(*args, **kwargs)
    given = dict(zip(("self", "data", "step"), args, strict=False)) | kwargs
    tracker.report(SOURCE, given.get("data"), given.get("step"))
    return result


def _define_metric(wandbs_own: Any, /, *args: Any, **kwargs: Any) -> Any:
    result, trial = wandbs_own(*args, **kwargs), connection.current()
    given = inspect.signature(wandbs_own).bind(*args, **kwargs).arguments
    asked = {each.strip() for each in str(given.get("summary")).split(",")}
    is_objective = fnmatch.fnmatchcase(trial.context.objective, str(given.get("name")))
    if is_objective and asked & {trial.context.mode, "best"} and connection.is_first_rank():
        trial.state(SOURCE, Says.KEEPS_BEST, f"define_metric has summary='{given['summary']}'")
    return result


def _update_summary(wandbs_own: Any, summary: Any, values: Any) -> Any:
    result, trial = wandbs_own(summary, values), connection.current()
    if (metrics := as_scalars(values)) and connection.is_first_rank():
        trial.state(SOURCE, Says.CLOSING, "it sets wandb's summary", metrics)
        trial.report(SOURCE, {n: v for n, v in metrics.items() if not trial.is_objective(n)})
    return result


def _log_in(wandbs_own: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A trial has no terminal at which wandb could ask for a key."""
    import wandb

    try:
        return wandbs_own(*args, **kwargs)
    except wandb.errors.UsageError as error:
        if "not configured" not in str(error) and "No API key" not in str(error):
            raise
        _missing_logins.append(error)
    connection.current().warn("wandb has no login here, so it logs offline, in each trial's run")
    wandb.sdk.wandb_setup.singleton().settings.mode = "offline"
    return False, None


def _maybe_log_in(wandbs_own: Any, starter: Any, settings: Any) -> None:
    """With `mode="online"` and no login, `wandb.init` would go on trying."""
    _missing_logins.clear()
    wandbs_own(starter, settings)
    if _missing_logins:
        settings.mode = "offline"


def _make_disabled_run(wandbs_own: Any, starter: Any, config: Any) -> Any:
    """wandb neither merges nor locks a sweep's values in a disabled run."""
    run = wandbs_own(starter, dataclasses.replace(config, sweep_no_artifacts={}))
    run.config.merge_locked(config.sweep_no_artifacts, user="sweep", _allow_val_change=True)
    return run


def _attach_to_init(module: Any) -> None:
    patching.wrap(module.wandb_login, "_login", _log_in)
    patching.wrap(module._WandbInit, "maybe_login", _maybe_log_in)
    patching.wrap(module._WandbInit, "make_disabled_run", _make_disabled_run)


def _attach(module: Any) -> None:
    patching.wrap(module.Run, "log", _log)
    patching.wrap(module.Run, "define_metric", _define_metric)
    patching.wrap(module.wandb_summary.Summary, "update", _update_summary)
    tracker.expect(SOURCE)


HOOKS = {
    "wandb.sdk.wandb_init": _attach_to_init,
    "wandb.sdk.wandb_run": _attach,
    "wandb.sdk.lib.noop_run": lambda module: patching.wrap(module.NoopRun, "log", _log),  # disabled
}
PER_RUN_VARIABLES = ("WANDB_RUN_ID", "WANDB_RESUME", "WANDB_SERVICE", "WANDB_SWEEP_PARAM_PATH")
