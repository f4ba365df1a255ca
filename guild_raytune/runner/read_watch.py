"""Tells whether any process on this machine reads certain files, in whatever language."""

import contextlib
import ctypes
import os
import struct
from collections.abc import Sequence
from pathlib import Path

_READ = 0x01 | 0x10  # inotify's IN_ACCESS and IN_CLOSE_NOWRITE
_EVENT = struct.Struct("iIII")  # of a watched file, so it has no name
_MOST_FILES = 1000


class ReadWatch:
    def __init__(self, paths: Sequence[Path]) -> None:
        """Of very many files, the newest are watched."""
        self._has_read, self._events = False, -1
        if not paths:
            return
        libc = ctypes.CDLL(None)
        self._events = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        for path in sorted(paths, key=os.path.getmtime)[-_MOST_FILES:]:
            libc.inotify_add_watch(self._events, os.fsencode(path), _READ)

    @property
    def has_read(self) -> bool:
        with contextlib.suppress(OSError):  # there is no further event
            while not self._has_read:
                events = _EVENT.iter_unpack(os.read(self._events, 4096))
                self._has_read = any(mask & _READ for _, mask, _, _ in events)
        return self._has_read

    def close(self) -> None:
        if self._events >= 0:
            os.close(self._events)
            self._events = -1
