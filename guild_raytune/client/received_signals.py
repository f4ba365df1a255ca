"""Notices a signal that a trial's Python process handles, after which it may well exit with 0.

Python writes the number of each handled signal to its wake-up descriptor. So no handler needs to be
wrapped, whenever the script or its framework installs one.
"""

import contextlib
import functools
import os
import signal
from pathlib import Path

from guild_raytune.core.files import own_folder

ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def path(run_dir: Path) -> Path:
    """It exists while a search runs an attempt of that run."""
    return own_folder(run_dir) / "signals"


@functools.cache
def record(run_dir: Path) -> None:
    """For the trial's main process, and any that reports. A script may end its helpers itself."""
    with contextlib.suppress(OSError, ValueError):  # no search, or not the main thread
        file = os.open(path(run_dir), os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK)
        if (theirs := signal.set_wakeup_fd(file)) != -1:
            signal.set_wakeup_fd(theirs)
        else:
            os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))


def first(run_dir: Path) -> int | None:
    with contextlib.suppress(OSError):
        return next((signum for signum in path(run_dir).read_bytes() if signum in ENDING), None)
    return None
