"""Keras 3, with any backend."""

from typing import Any


def _attach(keras: Any) -> None:
    from guild_raytune.integrations.keras import fit

    fit.attach(keras)


HOOKS = {"keras": _attach}
