"""Runs a Tune trainable as a command, so that it has every search option and a lone re-run."""

import inspect
import numbers
import os
import sys
import tempfile
from typing import Any

from ray import tune

from guild_raytune import api
from guild_raytune.client import connection
from guild_raytune.compat.ray import session
from guild_raytune.core import factories
from guild_raytune.core.errors import UsageError
from guild_raytune.core.values import Flags
from guild_raytune.tuner import results


def train(flags: Flags) -> None:
    target = flags["trainable"]
    trainable, config = factories.load("trainable", target), _config(flags)
    if inspect.isclass(trainable) and issubclass(trainable, tune.Trainable):
        _train_class(trainable, config)
    elif callable(trainable) and not inspect.isclass(trainable):
        _train_function(trainable, config)
    else:
        raise UsageError(f"trainable={target} must be a function or a tune.Trainable class")


def _config(flags: Flags) -> dict[str, Any]:
    """Dotted flags are nested."""
    config: dict[str, Any] = {}
    for flag, value in sorted(flags.items()):
        *parents, name = ("data_dir" if flag == "data-dir" else flag).split(".")
        level = config
        for parent in parents:
            level = level.setdefault(parent, {})
            if not isinstance(level, dict):
                raise UsageError(f"'{parent}' has a value, so it cannot hold '{flag}'. Drop one.")
        level[name] = value
    del config["trainable"]
    return config


def _report(result: dict[str, Any], checkpoint: Any = None) -> None:
    metrics = results.metrics(result, connection.current().context.objective)
    api.report(metrics, checkpoint and checkpoint.path)


def _train_function(function: Any, config: dict[str, Any]) -> None:
    def report(result: dict[str, Any], checkpoint: Any = None) -> None:
        _report(result, checkpoint)
        if result.get("done"):
            sys.exit(0)

    session.open_for_function(report, api.last_checkpoint(), api.allocation())
    returned = function(config)
    for output in returned if inspect.isgenerator(returned) else [returned]:
        if isinstance(output, numbers.Real):
            report({connection.current().context.objective or "loss": output})
        elif output:
            report(output)


def _train_class(kind: Any, config: dict[str, Any]) -> None:
    trial, checkpoint = connection.current(), api.last_checkpoint()
    trainable = session.instantiate(kind, config, checkpoint, trial.context.steps, api.allocation())
    saves = kind.save_checkpoint is not tune.Trainable.save_checkpoint
    limit = None if trial.in_search else int(os.environ.get(connection.MAX_STEPS, 0))
    try:
        while True:
            result = trainable.train()
            with tempfile.TemporaryDirectory(dir=".guild") as scratch:
                folder = os.path.join(scratch, "checkpoint")
                _report(result, trainable.save(folder).checkpoint if saves else None)
            if result["done"] or trainable.iteration == limit:
                return
    finally:
        trainable.stop()
