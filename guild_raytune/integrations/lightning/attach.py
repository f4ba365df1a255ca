"""Adds the reporter to a Trainer for the length of each call, and resumes the first `fit`."""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from guild_raytune import integrations
from guild_raytune.client import connection, models
from guild_raytune.client.saving.checkpointer import Checkpointer
from guild_raytune.compat import patching
from guild_raytune.integrations.lightning import reporter, state

_AVERAGES = (
    "StochasticWeightAveraging changes the weights after the last validation. A trial has the "
    "value of the averaged model only if the script calls trainer.validate after fit."
)

_names_of_fits: set[str] = set()
_validation_data: list[Any] = []  # of the last fit


@functools.cache
def to(package: ModuleType) -> None:
    try:
        reporter.make(package.__name__)
    except (AttributeError, ImportError) as error:
        integrations.warn_of_version("Lightning", error)
        return
    for name, call in (("fit", _fit), ("validate", _validate), ("test", _test)):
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
    if connection.current().should_stop():
        raise SystemExit(0)
    trainer = call.args[0]
    is_wanted = not any(map(_is_tunes, trainer.callbacks))
    ours.resumes_itself = bool(call.arguments.get("ckpt_path"))
    checkpointer = Checkpointer(reporter.SOURCE, state.MARKER, ours.resumes_itself, is_wanted)
    if checkpointer.saves:
        ours.state = state.FitState(checkpointer)
    if ours.state and checkpointer.resumed_from:
        with checkpointer.resuming():
            ours.state.reuse_folders(trainer)
        call.arguments["ckpt_path"] = str(checkpointer.resumed_from)
        if "weights_only" in call.signature.parameters:
            call.arguments["weights_only"] = False
    with checkpointer.training():
        result = method(*call.args, **call.kwargs)
    _names_of_fits.update(trainer.callback_metrics)
    _validation_data[:] = _datasets(trainer.val_dataloaders)
    monitors = (each for each in trainer.checkpoint_callbacks if getattr(each, "monitor", None))
    models.watch_best_file(reporter.SOURCE, next((each.best_model_path for each in monitors), ""))
    if any(type(each).__name__ == "StochasticWeightAveraging" for each in trainer.callbacks):
        connection.current().warn(_AVERAGES)
    return result


def _validate(
    method: Callable[..., Any], call: inspect.BoundArguments, ours: reporter.Reporter
) -> Any:
    """On other data than that of the `fit` before it, it is a test."""
    given, known = _datasets(call.arguments.get("dataloaders")), set(map(id, _validation_data))
    ours.is_on_other_data = bool(known) and not known.issuperset(map(id, given))
    return method(*call.args, **call.kwargs)


def _datasets(loaders: Any) -> list[Any]:
    each = loaders if isinstance(loaders, list | tuple) else [loaders]
    return [loader.dataset for loader in each if hasattr(loader, "dataset")]


def _test(method: Callable[..., Any], call: inspect.BoundArguments, ours: reporter.Reporter) -> Any:
    """A `test_step` that calls `validation_step` must not replace the value that ranks a trial."""
    context = connection.current().context  # a resumed `fit` may have had no epoch left
    earlier = {context.objective} if context.steps else set()
    ours.renamed = {name: f"test/{name}" for name in _names_of_fits | earlier}
    return method(*call.args, **call.kwargs)


def _is_tunes(callback: Any) -> bool:
    """Tune's own callback gives its trainable the checkpoints that `tune.get_checkpoint` finds."""
    return bool(getattr(callback, "_save_checkpoints", False))
