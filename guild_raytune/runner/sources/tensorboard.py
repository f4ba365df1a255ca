"""Follows the TensorBoard files of a trial as they grow."""

import time
from collections.abc import Iterator
from pathlib import Path

from guild_raytune.core import eventfile
from guild_raytune.core.events import Scalar


class TensorBoardFiles:
    def __init__(self, run_dir: Path, objective: str) -> None:
        """What the files hold now is from a dependency or an earlier attempt, and is skipped."""
        self._root, self._objective = run_dir, objective
        self._readers = {p: self._reader(p, p.stat().st_size) for p in self._find()}
        self._folder: str | None = None
        self.next_look = time.monotonic() + 0.2
        self.last_found = 0.0  # when the trial was last seen to have such files

    def _find(self) -> list[Path]:
        return eventfile.find(self._root) + eventfile.find_in_steps(self._root)

    def _reader(self, path: Path, offset: int = 0) -> eventfile.Reader:
        return eventfile.Reader(path, str(path.parent.relative_to(self._root)), offset)

    def read(self) -> Iterator[Scalar]:
        began = time.monotonic()
        for path in self._find():
            self._readers.setdefault(path, self._reader(path))
        # A run with very many files is searched less often.
        self.next_look = began + max(0.2, 20 * (time.monotonic() - began))
        self.last_found = began if self._readers else 0
        for reader in self._readers.values():
            yield from map(self._named, reader.read())

    def _named(self, scalar: Scalar) -> Scalar:
        """Where a tag is in several folders, Guild's `FOLDER#TAG` says which, or else the first."""
        prefix, _, tag = self._objective.rpartition("#")
        if scalar.name != tag:
            return scalar
        if self._folder is None and scalar.folder.startswith(prefix):
            self._folder = scalar.folder
        is_objective = scalar.folder == self._folder
        return scalar._replace(name=self._objective if is_objective else f"{scalar.folder}#{tag}")
