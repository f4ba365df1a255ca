"""Keeps what a script writes in its run, where a link would lead that into the project."""

import contextlib
import fcntl
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from guild_raytune.client import savers
from guild_raytune.client.project_paths import in_project
from guild_raytune.core import data_links

# Each audit event, with the positions of the paths whose folders it changes.
_CHANGES = {"os.mkdir": [0], "os.remove": [0], "os.rmdir": [0], "os.rename": [0, 1]}
_CHANGES |= {"os.symlink": [1], "os.link": [1]}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_busy = threading.local()  # while set, the events are our own


def watch() -> None:
    """For each Python process of a run."""
    sys.addaudithook(_on_audit)
    savers.before_each(functools.partial(_safely, _before_write))


def _on_audit(event: str, args: tuple[Any, ...]) -> None:
    if event == "open":
        if args[2] & _WRITING:
            _safely(functools.partial(_before_write, keeps=not args[2] & os.O_TRUNC), args[0])
    elif event == "os.mkdir" and os.path.isdir(args[0]):
        return  # as with `exist_ok`, which changes nothing
    elif event in _CHANGES and args[-1] in (None, -1):  # or else it is relative to a descriptor
        for position in _CHANGES[event]:
            _safely(_open_parents, args[position])
    elif event in ("os.chdir", "shutil.rmtree"):
        _safely(_open_path, args[0])
    elif event in ("os.walk", "pathlib.Path.rglob"):
        _safely(_before_walk, args[0])
    elif event == "pathlib.Path.glob" and "**" in str(args[1]):
        _safely(_before_walk, os.path.join(args[0], str(args[1]).partition("*")[0]))
    elif event in ("os.listdir", "os.scandir"):
        _safely(_make_folder, args[0])


def _safely(act: Callable[[str], None], file: Any) -> None:
    if getattr(_busy, "is_set", False) or not isinstance(file, str | bytes | os.PathLike):
        return
    _busy.is_set = True
    try:
        with contextlib.suppress(OSError, ValueError, KeyError):  # never fail the script's own call
            path = os.path.abspath(os.fsdecode(file))
            if path.startswith(_run_dirs()) or f"{path}/" in _run_dirs():
                act(path)
    finally:
        _busy.is_set = False


@functools.cache
def _run_dirs() -> tuple[str, ...]:
    run_dir = os.environ["RUN_DIR"]
    return f"{os.path.abspath(run_dir)}/", f"{os.path.realpath(run_dir)}/"


@contextlib.contextmanager
def _alone() -> Iterator[None]:
    """The run's other processes may be about to do the same."""
    descriptor = os.open(os.path.join(_run_dirs()[0], ".guild"), os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # NFS locks no folder
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _before_write(path: str, keeps: bool = True) -> None:
    _open_parents(path)
    if data_links.is_one(path) and not os.path.isdir(path):
        with _alone():
            if data_links.is_one(path):
                (data_links.copy_file if keeps else os.unlink)(path)


def _open_parents(path: str) -> None:
    _open_path(os.path.dirname(path))
    _make_folder(os.path.dirname(path))


def _open_path(folder: str) -> None:
    for each in (*map(str, reversed(Path(folder).parents)), folder):
        if each.startswith(_run_dirs()) and data_links.is_one(each) and os.path.isdir(each):
            with _alone():
                if data_links.is_one(each):
                    data_links.open_folder(each)


def _make_folder(folder: str) -> None:
    """A script may count on an output folder that the project has."""
    if not os.path.lexists(folder):
        origin = in_project(folder)
        if origin != folder and os.path.isdir(origin):
            os.makedirs(folder, exist_ok=True)


def _before_walk(top: str) -> None:
    """These follow no link that lies below the top, and so would silently miss its files."""
    if not f"{os.path.realpath(top)}/".startswith(_run_dirs()):
        return
    for entry in data_links.entries(Path(top)):
        if entry.is_dir() and entry.name != ".guild":
            _open_path(entry.path)
            _before_walk(entry.path)
