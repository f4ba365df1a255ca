"""What a search prints: its lines, a summary, and on a terminal one live line."""

import contextlib
import os
import time

from guild_raytune.core import privacy
from guild_raytune.core.text import duration
from guild_raytune.reporting import formatting
from guild_raytune.reporting.console import summary
from guild_raytune.store.search import SearchRecord

_QUIET_SECONDS = 0.15  # for Guild to pass the last line on, before the live one is drawn below it


class Console:
    def __init__(self, search: SearchRecord, guild_pid: int | None = None) -> None:
        """Guild records this process's output, so the live line goes to Guild's own terminal."""
        self._search = search
        self._began = self._printed = self._drawn = time.monotonic()
        self._terminal = _terminal_of(guild_pid) if guild_pid else None
        self._is_live = False
        self._said: set[str] = set()

    def say(self, text: str) -> None:
        self.clear()
        data = f"{privacy.mask_named(text)}\n".encode(errors="replace")
        with contextlib.suppress(OSError):  # `guild run` may be gone
            print(data.decode(), end="", flush=True)
        self._printed = time.monotonic()

    def say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.say(text)

    def show_live(self, text: str) -> None:
        now = time.monotonic()
        if self._terminal is None or now - max(self._printed, self._drawn) < _QUIET_SECONDS:
            return
        with contextlib.suppress(OSError):
            width = os.get_terminal_size(self._terminal).columns or 80
            os.write(self._terminal, f"\r\x1b[K{text[: width - 1]}".encode())
        self._drawn, self._is_live = now + 0.3, True

    def clear(self) -> None:
        if self._is_live and self._terminal is not None:
            self._is_live = False
            with contextlib.suppress(OSError):
                os.write(self._terminal, b"\r\x1b[K")

    def summary(self, opening: str = "Done in") -> None:
        took = duration(time.monotonic() - self._began)
        self.results(f"{opening} {took}")

    def results(self, heading: str) -> None:
        self.say(f"{heading}: {formatting.tally(self._search.trials)}")
        for line in summary.lines(self._search):
            self.say(line)


def _terminal_of(pid: int) -> int | None:
    path = f"/proc/{pid}/fd/1"
    try:
        if not os.readlink(path).startswith(("/dev/pts/", "/dev/tty")):
            return None
        return os.open(path, os.O_WRONLY | os.O_NOCTTY)
    except OSError:
        return None
