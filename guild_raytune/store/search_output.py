"""Keeps a search's output over its restarts. Guild empties `output` before we can act.

So each start moves the file that Guild is writing to a numbered part, and `output` joins the parts.
"""

import contextlib
import fcntl
import shutil
import struct
import termios
import time
from pathlib import Path

from guild_raytune.compat.guild.runs import Run

_NAMES = ("output", "output.index")
_SETTLE_SECONDS = 0.01


class SearchOutput:
    def __init__(self, search: Run) -> None:
        self._search, self._folder = search, search.ours / "output"
        self._folder.mkdir(exist_ok=True)
        self._started = search.get("started")
        self._count = len(list(self._folder.glob("*.output"))) + 1
        for name in _NAMES:
            with contextlib.suppress(FileNotFoundError):  # Guild was told to keep no output
                search.path(name).rename(self._part(self._count, name))
        self.update()

    def _part(self, number: int, name: str) -> Path:
        return self._folder / f"{number}.{name}"

    @property
    def _is_taken(self) -> bool:
        """Guild then writes into it, for a start that waits for this one to end."""
        return self._search.get("started") != self._started

    def update(self, is_rebuilt: bool = False) -> None:
        """Appends what `output` lacks, unless Guild has taken that file for a restart."""
        if not is_rebuilt and self._is_taken:
            return
        for name in _NAMES:
            parts = (self._part(number, name) for number in range(1, self._count + 1))
            with self._search.path(name).open("wb" if is_rebuilt else "ab") as whole:
                done = whole.tell()
                for part in filter(Path.exists, parts):
                    with part.open("rb") as file:
                        file.seek(done)
                        shutil.copyfileobj(file, whole)
                    done = max(0, done - part.stat().st_size)

    def close(self) -> None:
        """Waits briefly for Guild to take our last lines from its pipes."""
        for _ in range(50):
            if not any(map(_unread, (1, 2))):
                break
            time.sleep(_SETTLE_SECONDS)
        time.sleep(2 * _SETTLE_SECONDS)
        if not self._is_taken:
            self.update(is_rebuilt=True)


def _unread(pipe: int) -> int:
    with contextlib.suppress(OSError):
        return struct.unpack("i", fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)))[0]
    return 0
