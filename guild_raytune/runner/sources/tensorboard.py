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
        self._folders: list[str] = []  # those that hold the objective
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
        """In `FOLDER#TAG`, the folder is the start of a path, as in Guild, or else its end."""
        wanted, _, tag = self._objective.rpartition("#")
        if scalar.name != tag:
            return scalar
        fits = scalar.folder.startswith(wanted) or scalar.folder.endswith(wanted)
        if fits and scalar.folder not in self._folders and self._folders != [wanted]:
            self._folders.append(scalar.folder)
        is_objective = [scalar.folder] == self._folders[:1]
        return scalar._replace(name=self._objective if is_objective else f"{scalar.folder}#{tag}")

    @property
    def problem(self) -> str:
        """Why the objective cannot be read from these files, if so."""
        if len(self._folders) < 2:
            return ""
        tag = self._objective.rpartition("#")[2]
        names = " or ".join(f"{folder}#{tag}" for folder in sorted(self._folders))
        return (
            f"the objective '{self._objective}' is in several TensorBoard folders, and could mean "
            f"{names}. Name one with --minimize or --maximize; the end of its folder will do."
        )
