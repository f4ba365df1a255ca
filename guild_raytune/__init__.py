"""Ray Tune decides what runs, and every trial is a real Guild run.

Guild imports this package for most commands, so its names are loaded on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from guild_raytune.compat import patching

if TYPE_CHECKING:
    from guild_raytune.api import allocation, last_checkpoint, report
    from guild_raytune.reporting.frames import load
    from guild_raytune.tuner.callback import GuildCallback

__version__ = "0.1.0"
__all__ = ["GuildCallback", "allocation", "last_checkpoint", "load", "report"]

_MODULES = {
    "GuildCallback": "tuner.callback",
    "allocation": "api",
    "last_checkpoint": "api",
    "load": "reporting.frames",
    "report": "api",
}


def _mend_ipy(module: Any) -> None:
    import_module(f"{__name__}.compat.guild.ipy").mend(module)


patching.after_import("guild.ipy", _mend_ipy)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return globals()[name]
