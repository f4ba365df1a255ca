"""Follows the TensorBoard files of a trial as they grow."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from guild_raytune.core import eventfile
from guild_raytune.core.scalars import TENSORBOARD
from guild_raytune.metrics.readings import Reading

OUTSIDE = ".."  # begins the folder of a file in the trial's own folder for output


class TensorBoardFiles:
    def __init__(self, run_dir: Path, outputs: Iterable[str] = ()) -> None:
        """What the files hold now is from a dependency or an earlier attempt, and is skipped."""
        self._root, self._outputs = run_dir, list(map(Path, outputs))
        self._readers = {p: self._reader(p, p.stat().st_size) for p in self._find()}
        self._heads = {path: _head(path) for path in self._readers}
        self.next_look = time.monotonic() + 0.2
        self.last_found = 0.0  # when the trial was last seen to have such files

    def _find(self) -> list[Path]:
        found = eventfile.find(self._root) + eventfile.find_in_steps(self._root)
        found += [path for folder in self._outputs for path in eventfile.find(folder)]
        return sorted(found, key=lambda path: path.parent)

    def _reader(self, path: Path, offset: int = 0) -> eventfile.Reader:
        for folder in self._outputs:
            if path.is_relative_to(folder):
                name = OUTSIDE / path.parent.relative_to(folder)
                return eventfile.Reader(path, str(name), offset)
        return eventfile.Reader(path, str(path.parent.relative_to(self._root)), offset)

    def read(self) -> Iterator[Reading]:
        began = time.monotonic()
        for path in self._find():
            # A file's name has the time in seconds, so a quick retry may write over it.
            if path in self._heads and _head(path) != self._heads[path]:
                del self._heads[path], self._readers[path]
            if path not in self._readers:
                self._readers[path] = self._reader(path)
        # A run with very many files is searched less often.
        self.next_look = began + max(0.2, 20 * (time.monotonic() - began))
        self.last_found = began if self._readers else 0
        for reader in self._readers.values():
            for name, value, when, at, folder, *_ in reader.read():
                yield Reading(TENSORBOARD, name, value, when, at, (("step", at or 0),), folder)


def _head(path: Path) -> bytes:
    """The start of its first record, which holds the time at which it was written."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(24)
    return b""
