"""Tells whether a training begins with a new model, as a fold does, and whether the script goes
back to the best model that it has saved."""

import functools
import math
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

from guild_raytune.client import connection
from guild_raytune.core.scalars import TOTAL, Counters, Source
from guild_raytune.core.statements import Says, Statement

Weights = Callable[[], Iterable[Any]]  # tensors of torch or of NumPy's kind

_NUMBERS = 8  # of each tensor
_TENSORS = 2  # at each end of a model's trainable ones

_trained: set[tuple[float, ...]] = set()  # what some weights were after any step of this process
_initial: set[tuple[float, ...]] = set()
_shapes: list[tuple[int, ...]] = []  # of the weights of the last training
_last_best: list[str] = []  # the file in which this model was last saved as the best
_best_file: dict[str, Source] = {}  # the same, from the end of a training until it is read


def begin(source: Source, weights: Weights, resumes_itself: bool) -> None:
    """The object does not tell: a script may reset one model, or load the weights into another."""
    if not (connection.current().in_search and connection.is_first_rank()):
        return
    found = _samples(weights, only_ends=False)
    shapes = _shapes_of(weights)  # a model of another kind is a stage, and no fold
    is_new = bool(found and _trained) and _trained.isdisjoint(found) and shapes == _shapes
    _shapes[:] = shapes
    _best_file.clear()
    if is_new:
        _last_best.clear()
    if _trained or not resumes_itself:
        connection.current().state(source, Says.NEW_MODEL if is_new else Says.SAME_MODEL)
    _initial.update(found - _trained)


def note_step(trainable: Weights) -> None:
    if connection.current().in_search and connection.is_first_rank():
        _trained.update(_samples(trainable, only_ends=True) - _initial)


def progress(name: str, count: float, planned: float | None) -> Counters:
    """The counters of a step. A training of one step is likely to be one of many."""
    has_length = planned is not None and 1 < planned < math.inf
    return ((name, count), (TOTAL, planned)) if planned and has_length else ((name, count),)


def saves_best(monitor: str, stops_early: bool) -> Statement:
    """For a ModelCheckpoint. Without early stopping, the script may well deliver its last model."""
    if stops_early:
        return Statement(Says.KEPT, f"it stops early, and saves its best model by {monitor}")
    return Statement(Says.SAVED)


def watch_best_file(source: Source, path: str) -> None:
    """For when a training has ended. If it saved none, an earlier stage's is still the best."""
    if path and connection.current().in_search and connection.is_first_rank():
        _listen()
        _last_best[:] = [os.path.abspath(path)]
    _best_file.update(dict.fromkeys(_last_best, source))


def note_read(path: Any) -> None:
    if not isinstance(path, str | os.PathLike):
        return
    if source := _best_file.pop(os.path.abspath(path), None):
        evidence = f"it loads its best checkpoint, {os.path.basename(path)}"
        connection.current().state(source, Says.RESTORED, evidence)


@functools.cache
def _listen() -> None:
    def on_audit(event: str, args: tuple[Any, ...]) -> None:
        if _best_file and event == "open" and not args[2] & os.O_WRONLY:
            note_read(args[0])

    sys.addaudithook(on_audit)


def _shapes_of(weights: Weights) -> list[tuple[int, ...]]:
    """The ranks of all and the shape of the last, since a fold's data may set the input's size."""
    try:
        return [(len(each.shape),) for each in weights()] + [tuple(list(weights())[-1].shape)]
    except Exception:
        return []


def _samples(weights: Weights, only_ends: bool) -> set[tuple[float, ...]]:
    try:
        tensors = list(weights())
        if only_ends:
            tensors = tensors[:_TENSORS] + tensors[-_TENSORS:]
        return set(filter(None, map(_sample, tensors)))
    except Exception:  # weights that are lazy, or on no device, only leave this unknown
        return set()


def _sample(tensor: Any) -> tuple[float, ...]:
    return tuple(numbers_of(tensor)[:_NUMBERS].tolist())


def numbers_of(tensor: Any) -> Any:
    """In one dimension, and without a gradient."""
    if hasattr(tensor, "to_local"):  # to read all of a sharded one, every rank would have to
        tensor = tensor.to_local()
    plain = tensor.detach() if hasattr(tensor, "detach") else tensor.numpy()
    return plain.reshape(-1)
