"""Writes into a trial's run what a node that cannot see it has sent."""

import contextlib
import os
from pathlib import Path

from guild_raytune.core.events import FileChunk, FileRemoved
from guild_raytune.core.files import own_folder


def is_inside(run_dir: Path, name: str) -> bool:
    """A link may lead a path out of the run."""
    return (run_dir / name).parent.resolve().is_relative_to(run_dir.resolve())


def write(run_dir: Path, part: FileChunk) -> None:
    """The earlier version of a file stays until the new one has arrived whole."""
    partial, path = own_folder(run_dir) / "arriving", run_dir / part.path
    with partial.open("ab" if part.offset else "wb") as file:
        file.write(part.data)
    if part.offset + len(part.data) >= part.size:
        partial.chmod(part.mode | 0o600)
        os.utime(partial, (part.modified, part.modified))  # a script may resume from its newest
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.replace(path)


def remove(run_dir: Path, removed: FileRemoved) -> None:
    path = run_dir / removed.path
    path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # at the first folder that holds something
        os.removedirs(path.parent)
