"""Looks into a script's objects without running any of their code."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

UNKNOWN = object()
_MOST_ENTRIES = 40  # that are searched for further holders


def entries(holder: Any) -> Mapping[Any, Any]:
    """Those of a dict, a tuple or a config, or else an object's attributes."""
    kind = type(holder)
    if issubclass(kind, dict):
        return holder if kind is dict else dict(dict.items(holder))
    if kind in (tuple, list):
        return dict(enumerate(holder[:_MOST_ENTRIES]))
    try:
        own = object.__getattribute__(holder, "__dict__")
    except (AttributeError, TypeError):
        return {}
    content = own.get("_content", own.get("__flags"))  # of OmegaConf and absl
    return content if type(content) is dict else own


def plain(value: Any) -> Any:
    """The value that OmegaConf or absl has wrapped."""
    if str(type(value).__module__).startswith(("omegaconf.nodes", "absl.flags._flag")):
        return vars(value).get("_val", vars(value).get("_value", value))
    return value


def follow(holder: Any, keys: Iterable[Any]) -> Any:
    for key in keys:
        if type(key) not in (str, int):
            return UNKNOWN
        holder = plain(entries(holder).get(key, UNKNOWN))
    return holder


def within(holder: Any, depth: int) -> Iterator[Mapping[Any, Any]]:
    """The entries of that holder, and of those that it holds."""
    if issubclass(type(holder), ModuleType | FunctionType | type) or not (own := entries(holder)):
        return
    yield own
    if depth:
        for each in list(itertools.islice(own.values(), _MOST_ENTRIES)):
            yield from within(each, depth - 1)
