"""Lightning calls these for every Trainer, anywhere, so outside our runs they do nothing."""

from importlib import import_module
from typing import Any

from guild_raytune import integrations


def for_pytorch_lightning() -> list[Any]:
    return _attach("pytorch_lightning")


def for_lightning() -> list[Any]:
    return _attach("lightning.pytorch")


def _attach(package: str) -> list[Any]:
    """A callback returned from here would be announced, and would count as the user's own."""
    if integrations.is_our_run():
        from guild_raytune.integrations.lightning import attach

        attach.to(import_module(package))
    return []
