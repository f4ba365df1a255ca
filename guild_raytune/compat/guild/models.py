"""Presents the built-in operations to Guild."""

import os
import types
from typing import Any

from guild import config, model, model_proxy, op_util

from guild_raytune import __version__
from guild_raytune.compat import patching

NAME = "raytune"
OPERATIONS = "guild_raytune.operations"  # the package of their programs


def definition(name: str, operations: dict[str, Any]) -> Any:
    """Its folder is the current one, so that the user's project is a run's source.

    Guild joins that folder to itself when it copies the source, so it must be absolute.
    """
    data = {"description": "Ray Tune searches", "operations": operations}
    return model_proxy.modeldef(name, data, dir=os.path.abspath(config.cwd()))


def reference(name: str) -> Any:
    return model.ModelRef("builtin", "guild-raytune", __version__, name)


def proxy(operations: dict[str, Any]) -> Any:
    """A model with no name, whose operations are therefore known by their own."""
    return types.SimpleNamespace(
        name="", reference=reference(""), modeldef=definition("", operations)
    )


def match_name_exactly() -> None:
    """Guild matches models by substring: a project's `raytune-demo` would shadow ours, and
    `tune:train` would find ours in place of an error."""

    def match(by_substring: Any, wanted: str, candidate: Any) -> bool:
        if NAME in (wanted, candidate.name):
            return wanted in (candidate.name, candidate.fullname)
        return by_substring(wanted, candidate)

    patching.wrap(op_util, "_match_model_ref", match)
