"""Adds the reporter to a Trainer for the length of each call, and resumes the first `fit`."""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from guild_raytune.compat import patching
from guild_raytune.integrations.lightning import reporter
from guild_raytune.runner import client

_fits = 0


@functools.cache
def to(package: ModuleType) -> None:
    for name, call in (("fit", _fit), ("test", _evaluate)):
        patching.wrap(package.Trainer, name, functools.partial(_reporting, package.__name__, call))


def _reporting(
    package: str, call: Any, method: Callable[..., Any], trainer: Any, /, *args: Any, **kwargs: Any
) -> Any:
    # Lightning's Tuner finds a learning rate or a batch size with a `fit` of its own.
    if any(getattr(callback, "_early_exit", False) for callback in trainer.callbacks):
        return method(trainer, *args, **kwargs)
    ours = reporter.make(package)
    trainer.callbacks.append(ours)
    try:
        return call(method, inspect.signature(method).bind(trainer, *args, **kwargs), ours)
    finally:
        trainer.callbacks = [callback for callback in trainer.callbacks if callback is not ours]


def _fit(method: Callable[..., Any], call: inspect.BoundArguments, ours: reporter.Reporter) -> Any:
    global _fits
    trial, _fits = client.current(), _fits + 1
    if trial.should_stop():
        raise SystemExit(0)
    # A checkpoint restores one `fit`, so a script that has several repeats the later ones.
    ours.saves = _fits == 1 and trial.in_search and trial.context.saves_checkpoints
    resumed = trial.context.checkpoint
    if ours.saves and trial.run_dir and resumed and resumed.endswith(f"/{reporter.FILE}"):
        ours.resumed_from = trial.run_dir / resumed
        call.arguments.update(ckpt_path=str(ours.resumed_from), weights_only=False)
    with trial.training(reporter.SOURCE):
        return method(*call.args, **call.kwargs)


def _evaluate(method: Callable[..., Any], call: inspect.BoundArguments, _ours: object) -> Any:
    return method(*call.args, **call.kwargs)
