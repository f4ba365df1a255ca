"""The files that a trial's earlier attempts wrote: finding them, and setting them aside."""

import contextlib
import itertools
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from guild_raytune.core import checkpoints, eventfile
from guild_raytune.core.files import set_aside_folder

_NOT_THE_SCRIPTS = (".guild", checkpoints.FOLDER, "__pycache__")
_LOGS, _LARGEST_LOG, _MOST_LOGS = (".csv", ".tsv", ".log", ".jsonl", ".txt"), 20 << 20, 50


def find(root: Path, given: Collection[str] = ()) -> list[Path]:
    """The topmost files and folders in `root` that are not among the `given` relative paths."""
    known = {root / name for name in given}
    holders = {root, *(parent for path in known for parent in path.parents)}

    def within(folder: Path) -> Iterator[Path]:
        for path in sorted(folder.iterdir()):
            if path in holders:
                yield from within(path)
            elif path not in known and path.name not in _NOT_THE_SCRIPTS:
                yield path

    return list(within(root)) if root.is_dir() else []


def regular_files(paths: Iterable[Path]) -> Iterator[Path]:
    """Those among the paths, and at any depth within them. No link is followed."""
    for path in paths:
        if path.is_symlink():
            continue
        if path.is_dir():
            yield from regular_files(path.iterdir())
        elif path.is_file():
            yield path


class SetAside:
    """Empties the folders in which a script writes, and can bring their files back."""

    def __init__(self, run_dir: Path, given: Collection[str], outputs: Iterable[Path], name: str):
        """`outputs` are the trial's own folders outside its run. `name` is new for each use."""
        self._run_dir, self._given = run_dir, given
        self._places = {run_dir: set_aside_folder(run_dir) / name}
        self._places |= {path: path.with_name(f"{path.name}-set-aside") / name for path in outputs}

    def move(self) -> None:
        for root, place in self._places.items():
            for path in find(root, self._given if root == self._run_dir else ()):
                _move(path, place / path.relative_to(root))
            if root != self._run_dir and root.is_dir():
                root.rmdir()
            for path in eventfile.find(place):
                eventfile.hide(path)

    def copy_logs(self, paths: Iterable[Path]) -> dict[Path, Path]:
        """A logger may start its file anew in each attempt. Returns each log with its copy."""
        logs = (p for p in regular_files(paths) if p.suffix in _LOGS)
        copies = {}
        for log in itertools.islice(logs, _MOST_LOGS):
            root = next(root for root in self._places if log.is_relative_to(root))
            copy = self._places[root] / log.relative_to(root)
            if log.stat().st_size <= _LARGEST_LOG and not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(log, copy)
                copies[log] = copy
        return copies

    def bring_back(self) -> None:
        """A file stays aside if another has taken its name."""
        for root, place in self._places.items():
            for path in eventfile.find(place, eventfile.HIDDEN):
                eventfile.unhide(path)
            _merge(place, root)
            for path in eventfile.find(place):
                eventfile.hide(path)


def drop_needless_copies(copies: dict[Path, Path]) -> None:
    """Those whose logs have only grown."""
    for log, copy in copies.items():
        with contextlib.suppress(OSError), log.open("rb") as now:
            if now.read(copy.stat().st_size) == copy.read_bytes():
                copy.unlink()
                os.removedirs(copy.parent)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)


def _merge(source: Path, target: Path) -> None:
    if not os.path.lexists(source):
        return
    if not os.path.lexists(target):
        _move(source, target)
    elif source.is_dir() and target.is_dir() and not source.is_symlink():
        for path in list(source.iterdir()):
            _merge(path, target / path.name)
        if not any(source.iterdir()):
            source.rmdir()
