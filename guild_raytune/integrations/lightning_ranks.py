"""Shares a trial's CPUs among the ranks that Lightning and Fabric start.

Their first rank is a process that runs already, so nothing at its start-up could tell.
"""

import contextlib
import os
import sys
from importlib import import_module
from typing import Any

from guild_raytune.compat import patching
from guild_raytune.resources import threads

_PACKAGES = ("pytorch_lightning", "lightning.pytorch", "lightning_fabric", "lightning.fabric")


def _attach_to_scripts(module: Any) -> None:
    def launch(lightnings_own: Any, launcher: Any, /, *args: Any, **kwargs: Any) -> Any:
        _share(launcher.num_processes)
        return lightnings_own(launcher, *args, **kwargs)

    patching.wrap(module._SubprocessScriptLauncher, "launch", launch)


def _attach_to_multiprocessing(module: Any) -> None:
    def launch(lightnings_own: Any, launcher: Any, /, *args: Any, **kwargs: Any) -> Any:
        _share(launcher._strategy.num_processes)
        return lightnings_own(launcher, *args, **kwargs)

    patching.wrap(module._MultiProcessingLauncher, "launch", launch)


def _share(ranks: int) -> None:
    """The variables reach the new processes. This one has made its pools, so they are resized."""
    if ranks == 1 or not (count := threads.share(os.environ, ranks)):
        return
    sys.modules["torch"].set_num_threads(count)
    with contextlib.suppress(ImportError):  # it comes with scikit-learn
        import_module("threadpoolctl").threadpool_limits(count, "blas")


HOOKS = {
    f"{package}.strategies.launchers.{module}": attach
    for package in _PACKAGES
    for module, attach in (
        ("subprocess_script", _attach_to_scripts),
        ("multiprocessing", _attach_to_multiprocessing),
    )
}
