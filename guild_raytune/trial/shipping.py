"""Moves a run's files to and from a node that cannot see its folder."""

import io
import os
import shutil
import stat
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from guild_raytune import checkpoints
from guild_raytune.events import Shipped

LIMIT = 100 << 20  # bytes of the source, and of each dependency, that are sent

_CHUNK = 4 << 20


def pack(root: Path, names: Iterable[str]) -> bytes:
    """Links are followed, since their targets may not exist on the node."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as archive:
        for name in names:
            archive.add(root / name, name)
    return buffer.getvalue()


def unpack(data: bytes, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)


def size_of(path: Path, enough: int) -> int:
    """In bytes. It stops counting at `enough`."""
    total = path.stat().st_size if path.is_file() else 0
    for folder, _, names in os.walk(path, followlinks=True):
        files = (Path(folder, name) for name in names)
        total += sum(file.stat().st_size for file in files if file.is_file())
        if total >= enough:
            break
    return total


class Shipper:
    """Sends back the files that are new or changed since it was made."""

    def __init__(self, run_dir: Path) -> None:
        self._root = run_dir
        self._before = dict(self._files(run_dir))
        self._last_checkpoint: Path | None = None

    def checkpoint(self, path: str) -> Iterator[Shipped]:
        folder = self._root / checkpoints.folder_of(path)
        for name, _ in self._files(folder):
            yield from self._ship(name)
        if self._last_checkpoint:
            shutil.rmtree(self._last_checkpoint, ignore_errors=True)
        self._last_checkpoint = folder

    def rest(self) -> Iterator[Shipped]:
        for name, state in self._files(self._root):
            ours = Path(name).parts[0] in (".guild", checkpoints.FOLDER) or "__pycache__" in name
            if not ours and self._before.get(name) != state:
                yield from self._ship(name)

    def _files(self, top: Path) -> Iterator[tuple[str, tuple[int, int]]]:
        for folder, _, names in os.walk(top):
            for path in (Path(folder, name) for name in names):
                if stat.S_ISREG((found := path.lstat()).st_mode):
                    yield str(path.relative_to(self._root)), (found.st_size, found.st_mtime_ns)

    def _ship(self, name: str) -> Iterator[Shipped]:
        path = self._root / name
        found = path.stat()
        with path.open("rb") as file:
            for offset in range(0, found.st_size or 1, _CHUNK):
                yield Shipped(name, file.read(_CHUNK), offset, stat.S_IMODE(found.st_mode))
