"""Adds the reporter to a Trainer for the length of each call, and resumes the first `fit`."""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from guild_raytune.lightning import reporter
from guild_raytune.trial import client

_fits = 0


@functools.cache
def to(package: ModuleType) -> None:
    trainer = package.Trainer
    trainer.fit = _reporting(trainer.fit, package.__name__, _fit)
    trainer.test = _reporting(trainer.test, package.__name__, _evaluate)


def _reporting(method: Callable[..., Any], package: str, call: Callable[..., Any]) -> Any:
    @functools.wraps(method)
    def wrapper(trainer: Any, *args: Any, **kwargs: Any) -> Any:
        # Lightning's Tuner finds a learning rate or a batch size with a `fit` of its own.
        if any(getattr(callback, "_early_exit", False) for callback in trainer.callbacks):
            return method(trainer, *args, **kwargs)
        ours = reporter.make(package)
        trainer.callbacks.append(ours)
        try:
            return call(method, inspect.signature(method).bind(trainer, *args, **kwargs), ours)
        finally:
            trainer.callbacks = [callback for callback in trainer.callbacks if callback is not ours]

    return wrapper


def _fit(method: Callable[..., Any], call: inspect.BoundArguments, ours: reporter.Reporter) -> Any:
    global _fits
    trial, _fits = client.current(), _fits + 1
    if trial.should_stop():
        raise SystemExit(0)
    # A checkpoint restores one `fit`, so a script that has several repeats the later ones.
    ours.saves = _fits == 1 and trial.in_search and trial.briefing.saves_checkpoints
    resumed = trial.briefing.checkpoint
    if ours.saves and trial.run_dir and resumed and resumed.endswith(f"/{reporter.FILE}"):
        ours.resumed_from = trial.run_dir / resumed
        call.arguments.update(ckpt_path=str(ours.resumed_from), weights_only=False)
    trial.send(fitting=True)
    try:
        return method(*call.args, **call.kwargs)
    finally:
        trial.send(fitting=False)


def _evaluate(method: Callable[..., Any], call: inspect.BoundArguments, _ours: object) -> Any:
    return method(*call.args, **call.kwargs)
