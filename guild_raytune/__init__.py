"""Ray Tune decides what runs, and every trial is a real Guild run.

Guild imports this package for most commands, so its names are loaded on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from guild_raytune.api import allocation, last_checkpoint, report
    from guild_raytune.tuner.callback import GuildCallback

__version__ = "0.1.0"
__all__ = ["GuildCallback", "allocation", "last_checkpoint", "report"]

_MODULES = {
    "GuildCallback": "tuner.callback",
    "allocation": "api",
    "last_checkpoint": "api",
    "report": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return globals()[name]
