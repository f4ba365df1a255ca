"""Recognizes a torch model's weights in what a script saves, by a few of their numbers.

`eval()` comes before each evaluation, so that is where they are taken.
"""

import contextlib
import itertools
import os
import sys
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from guild_raytune.client import connection, model_files, models
from guild_raytune.core.statements import TRAINED_FURTHER

_TENSORS, _NUMBERS = 6, 6  # of each model, and of each tensor
_MOST_CALLS = 5000  # beyond which `eval()` belongs to each batch, and must cost nothing
_MOST_SAVED, _DEEPEST = 5000, 3

Sample = tuple[float, ...]

_calls = itertools.count()
_evaluations: dict[frozenset[Sample], str] = {}  # each with its id
_models: "weakref.WeakSet[Any]" = weakref.WeakSet()  # that were evaluated


def note_evaluation(model: Any) -> None:
    if next(_calls) >= _MOST_CALLS:
        _models.clear()
        return
    with contextlib.suppress(Exception):  # weights that are lazy or on no device stay unknown
        if not connection.current().follows_models:
            return
        if (samples := _samples(model)) and samples not in _evaluations:
            _models.add(model)
            own = _evaluations[samples] = f"{os.getpid()}/{len(_evaluations)}"
            connection.current().send_in_order(evaluation=own, of=f"{os.getpid()}/{id(model)}")


def note_saving(content: Any, file: Any) -> None:
    with contextlib.suppress(Exception):
        if not (_evaluations and connection.current().follows_models):
            return
        tensors = itertools.islice(_tensors(content, _DEEPEST), _MOST_SAVED)
        saved = set(map(_sample, tensors))
        held = [own for samples, own in _evaluations.items() if samples <= saved]
        if not held and any((now := _samples(each)) and now <= saved for each in _models):
            held = [TRAINED_FURTHER]
        model_files.note_holding(file, held)


def _samples(model: Any) -> frozenset[Sample]:
    weights = [each for each in model.parameters() if each.requires_grad]
    return frozenset(map(_sample, weights[:: -max(1, len(weights) // _TENSORS)]))


def _tensors(content: Any, depth: int) -> Iterator[Any]:
    torch = sys.modules["torch"]
    if isinstance(content, torch.Tensor):
        yield content
    elif isinstance(content, torch.nn.Module):
        yield from content.parameters()
    elif depth and isinstance(content, Mapping):
        inner = (value for key, value in content.items() if "optim" not in str(key))
        yield from (tensor for value in inner for tensor in _tensors(value, depth - 1))


def _sample(tensor: Any) -> Sample:
    numbers = models.numbers_of(tensor)
    return tuple(numbers[:: max(1, len(numbers) // _NUMBERS)].tolist())
