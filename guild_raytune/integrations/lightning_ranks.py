"""Shares a trial's CPUs among the ranks that Lightning and Fabric start.

Their first rank is a process that runs already, so nothing at its start-up could tell.
"""

import contextlib
import os
import sys
from functools import partial
from importlib import import_module
from operator import attrgetter
from typing import Any

from guild_raytune.compat import patching
from guild_raytune.resources import threads

_PACKAGES = ("pytorch_lightning", "lightning.pytorch", "lightning_fabric", "lightning.fabric")
# Each module of a launcher, with its class and the attribute that counts its ranks.
_LAUNCHERS = (
    ("subprocess_script", "_SubprocessScriptLauncher", "num_processes"),
    ("multiprocessing", "_MultiProcessingLauncher", "_strategy.num_processes"),
)


def _attach(kind: str, ranks: str, module: Any) -> None:
    def launch(lightnings_own: Any, launcher: Any, /, *args: Any, **kwargs: Any) -> Any:
        _share(attrgetter(ranks)(launcher))
        return lightnings_own(launcher, *args, **kwargs)

    patching.wrap(getattr(module, kind), "launch", launch)


def _share(ranks: int) -> None:
    """The variables reach the new processes. This one has made its pools, so they are resized."""
    if ranks == 1 or not (count := threads.share(os.environ, ranks)):
        return
    sys.modules["torch"].set_num_threads(count)
    with contextlib.suppress(ImportError):  # it comes with scikit-learn
        import_module("threadpoolctl").threadpool_limits(count, "blas")


HOOKS = {
    f"{package}.strategies.launchers.{module}": partial(_attach, kind, ranks)
    for package in _PACKAGES
    for module, kind, ranks in _LAUNCHERS
}
