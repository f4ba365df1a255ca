"""Sends a trial's files back to the search from a node that cannot see the run's folder."""

import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from guild_raytune.core import checkpoints
from guild_raytune.core.events import FileChunk

_CHUNK = 4 << 20


class FileUploader:
    """Sends back the files that are new or changed since it was made."""

    def __init__(self, run_dir: Path) -> None:
        self._root = run_dir
        self._before = dict(self._files(run_dir))
        self._last_checkpoint: Path | None = None

    def checkpoint(self, path: str) -> Iterator[FileChunk]:
        folder = self._root / checkpoints.folder_of(path)
        for name, _ in self._files(folder):
            yield from self._chunks(name)
        if self._last_checkpoint:
            shutil.rmtree(self._last_checkpoint, ignore_errors=True)
        self._last_checkpoint = folder

    def rest(self) -> Iterator[FileChunk]:
        for name, state in self._files(self._root):
            ours = Path(name).parts[0] in (".guild", checkpoints.FOLDER) or "__pycache__" in name
            if not ours and self._before.get(name) != state:
                yield from self._chunks(name)

    def _files(self, top: Path) -> Iterator[tuple[str, tuple[int, int]]]:
        for folder, _, names in os.walk(top):
            for path in (Path(folder, name) for name in names):
                if stat.S_ISREG((found := path.lstat()).st_mode):
                    yield str(path.relative_to(self._root)), (found.st_size, found.st_mtime_ns)

    def _chunks(self, name: str) -> Iterator[FileChunk]:
        path = self._root / name
        found = path.stat()
        with path.open("rb") as file:
            for offset in range(0, found.st_size or 1, _CHUNK):
                yield FileChunk(name, file.read(_CHUNK), offset, stat.S_IMODE(found.st_mode))
