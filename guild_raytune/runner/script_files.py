"""The script's own files that travel in a checkpoint, such as its best weights.

A PBT clone runs in another folder, where it would otherwise load weights that it has discarded.
"""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from guild_raytune.core import checkpoints

_WEIGHTS = (".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".h5", ".keras", ".npz", ".pkl")
_NOT_THE_SCRIPTS = (checkpoints.FOLDER, "wandb", "mlruns")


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
        if file.is_symlink() or file.stat().st_nlink == 1:
            continue
        partial = file.with_name(f".{file.name}.{os.getpid()}")
        try:
            shutil.copy2(file, partial)
            partial.replace(file)
        except OSError:  # with no room for a copy, make way for what is about to replace it
            partial.unlink(missing_ok=True)
            file.unlink(missing_ok=True)


def _files(path: Path) -> list[Path]:
    if os.path.isfile(path):
        return [path]
    return [Path(folder, name) for folder, _, names in os.walk(path) for name in names]


def saved_by_hand(run_dir: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Files such as best.pt, but no series such as epoch-3.pt, which the script only adds to."""
    for folder, inner, names in os.walk(run_dir):
        inner[:] = [n for n in inner if not (n.startswith(".") or n in _NOT_THE_SCRIPTS)]
        for path in (Path(folder, name) for name in names if name.endswith(_WEIGHTS)):
            stem = str(path.relative_to(run_dir).with_suffix("")).lower()
            is_numbered = any(character.isdigit() for character in stem)
            if not path.is_symlink() and ("best" in stem or not is_numbered):
                yield path.relative_to(run_dir), path.stat()
