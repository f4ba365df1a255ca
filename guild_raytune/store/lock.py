"""Lets one process at a time drive a search. The kernel frees the lock however that one ends."""

import fcntl
import os

from guild_raytune.compat.guild.runs import Run
from guild_raytune.core.errors import UsageError


def acquire(search: Run) -> int:
    """Returns the descriptor that holds it."""
    search.ours.mkdir(exist_ok=True)
    descriptor = os.open(search.ours / "lock", os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise UsageError(
            f"search {search.short_id} is still running. Wait for it, or end it with "
            f"'guild stop {search.short_id}'."
        ) from None
    except OSError:
        pass  # some cluster file systems have no locks
    return descriptor


def refuse_if_held(search: Run) -> None:
    os.close(acquire(search))
