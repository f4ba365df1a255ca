"""Reads a trial's standard output and standard error, and hands on their finished lines."""

import contextlib
import fcntl
import functools
import os
import time
from collections.abc import Callable
from selectors import EVENT_READ, BaseSelector

from guild_raytune.core.events import STDERR, STDOUT
from guild_raytune.runner.forkserver_client import Child
from guild_raytune.runner.terminal_filter import TerminalFilter


class Pipes:
    def __init__(self, child: Child, selector: BaseSelector, give: Callable[[int, str], None]):
        """`give` takes a stream's number and its lines, if any."""
        self._selector, self._give = selector, give
        self._open = {STDOUT: child.stdout, STDERR: child.stderr}
        self._terminals = {stream: TerminalFilter() for stream in self._open}
        self.written_at = time.monotonic()
        for stream, pipe in self._open.items():
            os.set_blocking(pipe, False)
            with contextlib.suppress(OSError):  # the user's quota of pipe memory is used up
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)
            selector.register(pipe, EVENT_READ, functools.partial(self._read, stream))

    def _read(self, stream: int) -> bool:
        if stream not in self._open:
            return False
        try:
            data = os.read(self._open[stream], 1 << 20)
        except BlockingIOError:
            return False
        if not data:
            self._selector.unregister(self._open.pop(stream))
        self.written_at = time.monotonic()
        self._give(stream, self._terminals[stream].write(data))
        return bool(data)

    def catch_up(self) -> None:
        """So that what was printed before a message of the trial's also comes before it."""
        self._read(STDOUT)
        self._read(STDERR)
        self.settle()

    def settle(self) -> None:
        for stream, terminal in self._terminals.items():
            self._give(stream, terminal.settle())

    def drain(self) -> None:
        for stream, terminal in self._terminals.items():
            while self._read(stream):
                pass
            self._give(stream, terminal.close())
