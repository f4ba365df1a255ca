"""Follows the TensorBoard files of a trial as they grow."""

import contextlib
import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from guild_raytune.core import eventfile
from guild_raytune.core.scalars import Scalar


class _Metric:
    """A name that the search judges, as `TAG` or `FOLDER#TAG`, and the folders that fit it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._wanted, _, self.tag = name.rpartition("#")
        self.folders: list[str] = []

    def takes(self, folder: str) -> bool:
        if folder not in self.folders and self._fits(folder):
            self.folders.append(folder)
        return [folder] == self.folders[:1]

    def _fits(self, folder: str) -> bool:
        """By the start of its path, as in Guild, or by the end. A folder within the first is no
        rival to it, since `add_hparams` repeats a last value there."""
        if any(
            first == self._wanted or Path(folder).is_relative_to(first)
            for first in self.folders[:1]
        ):
            return False
        ends_so = re.search(rf"[\W_]{re.escape(self._wanted)}$", folder)
        return folder.startswith(self._wanted) or bool(ends_so)


class TensorBoardFiles:
    def __init__(self, run_dir: Path, judged: Iterable[str]) -> None:
        """What the files hold now is from a dependency or an earlier attempt, and is skipped."""
        self._root, self._metrics = run_dir, list(map(_Metric, judged))
        self._readers = {p: self._reader(p, p.stat().st_size) for p in self._find()}
        self._heads = {path: _head(path) for path in self._readers}
        self.next_look = time.monotonic() + 0.2
        self.last_found = 0.0  # when the trial was last seen to have such files

    def _find(self) -> list[Path]:
        found = eventfile.find(self._root) + eventfile.find_in_steps(self._root)
        return sorted(found, key=lambda path: path.parent)

    def _reader(self, path: Path, offset: int = 0) -> eventfile.Reader:
        return eventfile.Reader(path, str(path.parent.relative_to(self._root)), offset)

    def read(self) -> Iterator[Scalar]:
        began = time.monotonic()
        for path in self._find():
            # A file's name has the time in seconds, so a quick retry may write over it.
            if path in self._heads and _head(path) != self._heads[path]:
                del self._heads[path], self._readers[path]
            self._readers.setdefault(path, self._reader(path))
        # A run with very many files is searched less often.
        self.next_look = began + max(0.2, 20 * (time.monotonic() - began))
        self.last_found = began if self._readers else 0
        for reader in self._readers.values():
            for scalar in reader.read():
                yield from self._named(scalar)

    def _named(self, scalar: Scalar) -> list[Scalar]:
        if not (metrics := [each for each in self._metrics if each.tag == scalar.name]):
            return [scalar]
        names = [each.name for each in metrics if each.takes(scalar.folder)]
        return [scalar._replace(name=n) for n in names or [f"{scalar.folder}#{scalar.name}"]]

    def problems(self) -> Iterator[tuple[str, str]]:
        """Each name that cannot be read from these files, and why."""
        for metric in (each for each in self._metrics if len(each.folders) > 1):
            names = " or ".join(f"{folder}#{metric.tag}" for folder in sorted(metric.folders))
            yield (
                metric.name,
                f"'{metric.name}' is in several TensorBoard folders, and could mean {names}. Start "
                "a search that names one of them. The end of its folder will do.",
            )


def _head(path: Path) -> bytes:
    """The start of its first record, which holds the time at which it was written."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(24)
    return b""
