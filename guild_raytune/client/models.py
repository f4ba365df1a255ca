"""Tells whether a training begins with a new model, as a fold does, or trains one further."""

from collections.abc import Callable, Iterable
from typing import Any

from guild_raytune.client import connection
from guild_raytune.core.scalars import Source
from guild_raytune.core.statements import Says

Weights = Callable[[], Iterable[Any]]  # tensors of torch or of NumPy's kind

_NUMBERS = 8  # of each tensor
_TENSORS = 2  # at each end of a model's trainable ones

_trained: set[tuple[float, ...]] = set()  # what some weights were after any step of this process
_initial: set[tuple[float, ...]] = set()


def begin(source: Source, weights: Weights, resumes_itself: bool) -> None:
    """The object does not tell: a script may reset one model, or load the weights into another."""
    if not (connection.current().in_search and connection.is_first_rank()):
        return
    found = _samples(weights, only_ends=False)
    is_new = bool(found and _trained) and _trained.isdisjoint(found)
    if _trained or not resumes_itself:
        connection.current().state(source, Says.NEW_MODEL if is_new else Says.SAME_MODEL)
    _initial.update(found - _trained)


def note_step(trainable: Weights) -> None:
    if connection.current().in_search and connection.is_first_rank():
        _trained.update(_samples(trainable, only_ends=True) - _initial)


def _samples(weights: Weights, only_ends: bool) -> set[tuple[float, ...]]:
    try:
        tensors = list(weights())
        if only_ends:
            tensors = tensors[:_TENSORS] + tensors[-_TENSORS:]
        return set(filter(None, map(_sample, tensors)))
    except Exception:  # weights that are lazy, or on no device, only leave this unknown
        return set()


def _sample(tensor: Any) -> tuple[float, ...]:
    if hasattr(tensor, "to_local"):  # to read all of a sharded one, every rank would have to
        tensor = tensor.to_local()
    plain = tensor.detach() if hasattr(tensor, "detach") else tensor.numpy()
    return tuple(plain.reshape(-1)[:_NUMBERS].tolist())
