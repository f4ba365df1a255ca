"""Loads what the user named as `module:name`."""

import contextlib
import functools
import importlib
from collections.abc import Iterator
from typing import Any

from guild_raytune.core.errors import UsageError
from guild_raytune.core.text import did_you_mean


def load(what: str, target: str) -> Any:
    """`what` is the option or flag that named it."""
    module_name, _, name = target.partition(":")
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise UsageError(
            f"{what}={target} needs the module '{error.name}', which is neither in the "
            "operation's source nor installed"
        ) from None
    try:
        return functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        public = [other for other in vars(module) if not other.startswith("_")]
        raise UsageError(
            f"{what}={target}, but {module_name} has no '{name}'.{did_you_mean(name, public)}"
        ) from None


@contextlib.contextmanager
def blaming(what: str) -> Iterator[None]:
    """An error in a searcher or scheduler of the user's choice ends the search with its name."""
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"{what} raised {type(error).__name__}: {error}") from None


def build(what: str, target: str, kind: type) -> Any:
    """Calls a factory, which must return a `kind`."""
    with blaming(f"{what}={target}"):
        made = load(what, target)()
    if not isinstance(made, kind):
        raise UsageError(
            f"{what}={target} must return a Tune {kind.__name__}, but returned a "
            f"{type(made).__name__}"
        )
    return made
