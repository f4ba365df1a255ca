"""Support for training frameworks. Each module or package in this folder is one integration.

It is found by being here, and may define these names. It must import its framework only inside
functions, since every Python process of a trial loads it.

- `HOOKS` maps a module's name to a function, which is called with the module once a trial has
  imported it. There it wraps the framework with `compat.patching`, to report through `client`.
- `PER_RUN_VARIABLES` names the variables that trials must not inherit, or they would share a run.
- `PRELOAD` maps each package that the fork server can safely import to the further modules that it
  should import with it.
"""

import functools
import os
import pkgutil
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from guild_raytune.client import connection, model_files, own_copies, received_signals, shared_files
from guild_raytune.client.flag_use import watch
from guild_raytune.compat import patching
from guild_raytune.core.trial_context import TrialContext


def _defined(name: str) -> list[Any]:
    modules = (import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__))
    return [vars(module)[name] for module in modules if name in vars(module)]


def _collect(name: str) -> Iterator[tuple[str, Any]]:
    return (item for mapping in _defined(name) for item in mapping.items())


@functools.cache
def preloads() -> dict[str, tuple[str, ...]]:
    return dict(_collect("PRELOAD"))


@functools.cache
def per_run_variables() -> set[str]:
    return {name for names in _defined("PER_RUN_VARIABLES") for name in names}


def is_our_run() -> bool:
    """Whether this process belongs to a trial, or to a lone run of an operation that we tune."""
    return "RUN_DIR" in os.environ and "raytune" in os.environ.get("GUILD_PLUGINS", "").split(",")


@functools.cache
def install() -> None:
    """Called in a fork of the fork server, and by guild_raytune.pth in a new interpreter."""
    if "RUN_DIR" in os.environ:
        _watch_run(Path(os.environ["RUN_DIR"]))
    for module, hook in _collect("HOOKS"):
        patching.after_import(module, functools.partial(_attach, hook))


def _watch_run(run_dir: Path) -> None:
    if os.getpid() == os.getsid(0):  # the trial's main process
        received_signals.record(run_dir)
    own_copies.watch()
    if TrialContext.path(run_dir).exists():
        shared_files.watch(run_dir)
        model_files.watch()
        watch.start(run_dir)
        if (ranks := os.environ.get("LOCAL_WORLD_SIZE", "")).isdecimal():  # as torchrun sets it
            connection.current().state_ranks(int(ranks))


def _attach(hook: Callable[[ModuleType], None], module: ModuleType) -> None:
    try:
        if is_our_run():
            hook(module)
    except Exception as error:
        warn_of_version(module.__name__.partition(".")[0], error)


def warn_of_version(library: str, error: Exception) -> None:
    connection.current().warn(
        f"this version of {library} is not one that guild-raytune can follow ({error!r}), so what "
        "it logs is not recorded"
    )
