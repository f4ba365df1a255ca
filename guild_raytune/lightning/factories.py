"""Lightning calls these for every Trainer, anywhere, so outside our runs they do nothing."""

import os
from importlib import import_module
from typing import Any


def for_pytorch_lightning() -> list[Any]:
    return _attach("pytorch_lightning")


def for_lightning() -> list[Any]:
    return _attach("lightning.pytorch")


def _attach(package: str) -> list[Any]:
    """A callback returned from here would be announced, and would count as the user's own."""
    is_ours = "raytune" in os.environ.get("GUILD_PLUGINS", "").split(",")
    if is_ours and os.environ.get("RUN_DIR"):
        from guild_raytune.lightning import attach

        attach.to(import_module(package))
    return []
