"""Sends a trial's files back to the search from a node that cannot see the run's folder."""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from guild_raytune.core import checkpoints
from guild_raytune.core.events import Event, FileChunk, FileRemoved, Uploaded
from guild_raytune.core.files import set_aside_folder
from guild_raytune.runner import earlier_files

_CHUNK = 4 << 20


class FileUploader:
    """Mirrors this node's copy of a run to the run's real folder."""

    def __init__(self, run_dir: Path) -> None:
        self._root = run_dir
        self._sent = self._look()
        self._last_checkpoint: Path | None = None

    def checkpoint(self, path: str) -> Iterator[Event]:
        """Also sends the script's files, which the trial needs to resume on another node."""
        folder = self._root / checkpoints.folder_of(path)
        yield from self._changes()
        for file in earlier_files.regular_files([folder]):
            yield from self._chunks(file)
        if self._last_checkpoint:
            shutil.rmtree(self._last_checkpoint, ignore_errors=True)
        self._last_checkpoint = folder

    def rest(self) -> Iterator[Event]:
        yield from self._changes()
        yield Uploaded()

    def _changes(self) -> Iterator[Event]:
        """Removals come last, so that a file which was moved is never missing."""
        before, self._sent = self._sent, self._look()
        for path, state in self._sent.items():
            if before.get(path) != state:
                yield from self._chunks(path)
        for path in before.keys() - self._sent.keys():
            yield FileRemoved(str(path.relative_to(self._root)))

    def _look(self) -> dict[Path, tuple[int, int]]:
        tops = [*earlier_files.find(self._root), set_aside_folder(self._root)]
        states = {}
        for path in earlier_files.regular_files(tops):
            if "__pycache__" not in path.parts:
                with contextlib.suppress(FileNotFoundError):  # the script still runs
                    found = path.stat()
                    states[path] = found.st_size, found.st_mtime_ns
        return states

    def _chunks(self, path: Path) -> Iterator[FileChunk]:
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            found, name = os.fstat(file.fileno()), str(path.relative_to(self._root))
            size, mode = found.st_size, stat.S_IMODE(found.st_mode)
            for offset in range(0, size or 1, _CHUNK):
                data = file.read(min(_CHUNK, size - offset))
                yield FileChunk(name, data, offset, size, mode, found.st_mtime)
