"""Writes into a trial's run what a node that cannot see it has sent."""

import contextlib
import os
from pathlib import Path

from guild_raytune.core.events import FileChunk, FileRemoved
from guild_raytune.core.files import own_folder


def apply(run_dir: Path, event: FileChunk | FileRemoved) -> bool:
    """Returns False, and does nothing, if a link leads the path out of the run."""
    path = run_dir / event.path
    if not path.parent.resolve().is_relative_to(run_dir.resolve()):
        return False
    if isinstance(event, FileChunk):
        _write(run_dir, event)
        return True
    path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # at the first folder that holds something
        os.removedirs(path.parent)
    return True


def _write(run_dir: Path, part: FileChunk) -> None:
    """The earlier version of a file stays until the new one has arrived whole."""
    partial, path = own_folder(run_dir) / "arriving", run_dir / part.path
    with partial.open("ab" if part.offset else "wb") as file:
        file.write(part.data)
    if part.offset + len(part.data) >= part.size:
        partial.chmod(part.mode | 0o600)
        os.utime(partial, (part.modified, part.modified))  # a script may resume from its newest
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.replace(path)
