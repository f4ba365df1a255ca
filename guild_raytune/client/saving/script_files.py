"""The script's own files that travel in a checkpoint, such as its best weights.

A PBT clone runs in another folder, where it would otherwise load weights that it has discarded.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from guild_raytune.core import checkpoints

_WEIGHTS = (".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".h5", ".keras", ".npz", ".pkl")
_NOT_SAVED_BY_HAND = re.compile(rf"\..*|{checkpoints.FOLDER}|wandb|mlruns|checkpoint-\d+")

Stamp = tuple[int, int]  # the time at which a file was written, and its size


def link(source: Path, target: Path) -> None:
    """A file, or all in a folder. Whoever writes over either must first call `unshare`."""
    for file in _files(source):
        _place(checkpoints.link, file.resolve(), target / file.relative_to(source))


def copy(source: Path, target: Path) -> None:
    """For a file that the script may write over without our knowing."""
    _place(shutil.copy2, source, target)


def _place(make: Any, source: Path, target: Path) -> None:
    if target.exists() and target.samefile(source):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    _replace(make, source, target)


def _replace(make: Any, source: Path, target: Path) -> None:
    partial = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        make(source, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def unshare(path: Any) -> None:
    """Before a library writes there, which would change the checkpoint that has links to it."""
    if not isinstance(path, str | os.PathLike):
        return
    for file in _files(Path(path)):
        with contextlib.suppress(OSError):
            if not file.is_symlink() and file.stat().st_nlink > 1:
                _unshare(file)


def _unshare(file: Path) -> None:
    try:
        _replace(shutil.copy2, file, file)
    except OSError:  # with no room for a copy, make way for what is about to replace it
        file.unlink()


def _files(path: Path) -> list[Path]:
    if os.path.isfile(path):
        return [path]
    return [Path(folder, name) for folder, _, names in os.walk(path) for name in names]


def find_weights(run_dir: Path) -> dict[Path, Stamp]:
    """The files in the run that may hold weights, by their paths within it."""
    found = {}
    for folder, inner, names, _ in os.fwalk(run_dir):  # os.walk would open the links to data
        inner[:] = [name for name in inner if not _NOT_SAVED_BY_HAND.fullmatch(name)]
        for path in (Path(folder, name) for name in names if name.endswith(_WEIGHTS)):
            if not path.is_symlink():
                with contextlib.suppress(FileNotFoundError):
                    found[path.relative_to(run_dir)] = stamp_of(path)
    return found


def stamp_of(path: Path) -> Stamp:
    found = path.stat()
    return found.st_mtime_ns, found.st_size


def newest_of_each_series(files: dict[Path, Stamp]) -> Iterator[tuple[Path, bool]]:
    """A series is files such as epoch-1.pt and epoch-2.pt. Also says whether it has several."""
    series: dict[str, list[Path]] = {}
    for path in files:
        series.setdefault(re.sub(r"[\d.]+", "", str(path)), []).append(path)
    for paths in series.values():
        yield max(paths, key=files.__getitem__), len(paths) > 1
