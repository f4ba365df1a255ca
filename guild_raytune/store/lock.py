"""Lets one process at a time drive a search. The kernel frees the lock however that one ends."""

import contextlib
import fcntl
import os
import time
from pathlib import Path

from guild_raytune.compat.guild.runs import Run
from guild_raytune.core.errors import UsageError
from guild_raytune.resources import slurm
from guild_raytune.resources.slurm import Job
from guild_raytune.store import job

# What the holder says of itself in the file.
_IN_JOB, _ENDING = b"in a job\n", b"ending\n"
_NOTICE_SECONDS = 0.5  # for a signal to reach the holder
_ENDING_SECONDS = 15
_SILENT_SECONDS = 30  # a search in a job saves its record far more often than this
_RETRY_SECONDS = 0.1


def acquire(search: Run, current: Job | None) -> int:
    """Returns the descriptor that holds it. A holder that is on its way out is waited for."""
    search.ours.mkdir(exist_ok=True)
    path, began = search.ours / "lock", time.monotonic()
    while (descriptor := _try(path)) is None:
        said, last = path.read_bytes(), job.last_job(search)
        is_requeued = _IN_JOB in said and current and last and current.follows(last)
        patience = _ENDING_SECONDS if _ENDING in said else _NOTICE_SECONDS
        if is_requeued:
            patience = 2 * _SILENT_SECONDS
        if time.monotonic() - began > patience:
            raise UsageError(
                f"search {search.short_id} is still running. Wait for it, or end it with "
                f"'guild stop {search.short_id}'."
            )
        if is_requeued and job.seconds_since_saved(search) > _SILENT_SECONDS:
            path.unlink()  # a network file system may keep the lock of a node that has died
        time.sleep(_RETRY_SECONDS)
    os.ftruncate(descriptor, 0)
    if current:
        os.write(descriptor, _IN_JOB)
    return descriptor


def _try(path: Path) -> int | None:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    except OSError:
        pass  # some cluster file systems have no locks
    return descriptor


def announce_end(descriptor: int) -> None:
    with contextlib.suppress(OSError):  # a full disk must not keep the search from ending
        os.write(descriptor, _ENDING)


def refuse_if_held(search: Run) -> None:
    os.close(acquire(search, slurm.current_job()))
