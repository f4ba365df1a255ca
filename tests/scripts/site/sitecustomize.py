"""Runs first in each Python process of a test."""

import atexit
import fcntl
import functools
import gc
import os
import sys


def take_turns_with_ray():
    """Of the tests that run side by side, one at a time may have a Ray."""
    from guild_raytune.compat.patching import after_import, wrap

    @functools.cache
    def lock_until_exit():
        fcntl.flock(os.open(os.environ["TEST_RAY_LOCK"], os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX)

    def start(rays_own, *args, **kwargs):
        lock_until_exit()
        return rays_own(*args, **kwargs)

    after_import("ray._private.services", lambda module: wrap(module, "start_gcs_server", start))


def hide_extras_from_torchmetrics():
    """Lightning imports torchmetrics, which imports these only because they are installed."""
    from lightning_utilities.core import imports

    def hiding(is_installed):
        extras = ("matplotlib", "scipy", "transformers")
        return lambda name="", *a, **kw: (
            not name.startswith(extras) and is_installed(name, *a, **kw)
        )

    imports.package_available = hiding(imports.package_available)
    imports.RequirementCache = hiding(imports.RequirementCache)


class BeforeImport(dict):
    def find_spec(self, name, *_):
        self.pop(name, lambda: None)()


sys.meta_path.insert(0, before_import := BeforeImport(ray=take_turns_with_ray))

# Imports are most of the suite's time, and garbage collection is a third of Lightning's import.
if "TEST_QUICK_IMPORTS" in os.environ:
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    before_import["torchmetrics"] = hide_extras_from_torchmetrics
