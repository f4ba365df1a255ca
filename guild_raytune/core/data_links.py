"""The links through which a run reads the project's files, and how the run gets its own instead."""

import contextlib
import ctypes
import itertools
import os
import shutil
import stat
import tempfile
from pathlib import Path

_MARK = "/././"  # in a link's target, to tell it from the script's links and those of `link`
_AT_CWD, _EXCHANGE = -100, 2  # for renameat2


def make(path: str | Path, target: str | Path) -> None:
    folder, name = os.path.split(target)
    os.symlink(f"{folder}{_MARK}{name}", path)


def is_one(path: str | Path) -> bool:
    try:
        return _MARK in os.readlink(path)
    except OSError:
        return False


def entries(folder: Path, most: int | None = None) -> list[os.DirEntry[str]]:
    """With `most`, it stops at one more than that."""
    try:
        with os.scandir(folder) as found:
            return list(itertools.islice(found, None if most is None else most + 1))
    except OSError:
        return []


def entries_below(folder: Path, most: int) -> list[os.DirEntry[str]]:
    """At any depth, the nearest first. It stops once it has `most`."""
    found = entries(folder, most)
    for entry in found:
        if len(found) < most and entry.is_dir():
            found += entries(Path(entry.path), most - len(found))
    return found


def open_folder(link: str) -> None:
    """Puts a real folder in its place, with a link for each entry."""
    target, new = os.path.normpath(os.readlink(link)), tempfile.mkdtemp(dir=_scratch(link))
    for name in os.listdir(target):
        make(os.path.join(new, name), os.path.join(target, name))
    os.chmod(new, stat.S_IMODE(os.stat(os.path.dirname(link)).st_mode))
    # Another process of the run may be reading there, so the path should never be missing.
    exchange = getattr(ctypes.CDLL(None), "renameat2", lambda *_: -1)
    if exchange(_AT_CWD, os.fsencode(new), _AT_CWD, os.fsencode(link), _EXCHANGE) == 0:
        os.unlink(new)
    else:
        os.unlink(link)
        os.rename(new, link)


def copy_file(link: str) -> None:
    descriptor, new = tempfile.mkstemp(dir=_scratch(link))
    os.close(descriptor)
    shutil.copyfile(link, new)
    os.chmod(new, stat.S_IMODE(os.stat(link).st_mode) | stat.S_IWUSR)
    os.replace(new, link)


def _scratch(link: str) -> Path:
    """On the run's file system, and out of the script's sight."""
    return next(each / ".guild" for each in Path(link).parents if (each / ".guild").is_dir())


def remove_all(folder: Path) -> bool:
    """With the folders that held nothing else. Returns whether it removed anything."""
    has_removed = False
    for entry in entries(folder):
        with contextlib.suppress(OSError):  # a folder that still has the script's own files
            if entry.is_symlink() and is_one(entry.path):
                os.unlink(entry.path)
                has_removed = True
            elif entry.is_dir(follow_symlinks=False) and remove_all(Path(entry.path)):
                has_removed = True
                os.rmdir(entry.path)
    return has_removed
