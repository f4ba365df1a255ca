"""Judges the files that a trial has replaced, as `client.shared_files` reports them.

Trials may well fill a shared cache with the same bytes, so only a changed file stops the search.
"""

import contextlib
from pathlib import Path

_CHUNK = 1 << 20


class Overwrites:
    """It compares a file once two more steps show that it is fully written."""

    def __init__(self) -> None:
        self.problem = ""  # why the search must stop
        self._pending: list[tuple[int, dict[str, str]]] = []

    def add(self, message: dict[str, str], steps: int) -> None:
        self._pending.append((steps + 2, message))

    def check(self, steps: float) -> None:
        while self._pending and self._pending[0][0] <= steps and not self.problem:
            self.problem = _problem(**self._pending.pop(0)[1])


def _problem(overwrites: str, owner: str, copy: str) -> str:
    with contextlib.suppress(OSError):  # it was temporary
        if not _begin_alike(overwrites, copy):
            return (
                f"trials overwrite each other's file {overwrites}, so the winner's would be lost. "
                f"That of trial {owner} is saved as {copy}.\nHave the script write to a relative "
                "path, which lies in each trial's own run. Or have it take the folder from a flag, "
                "and name an empty one, in which each trial then gets a folder of its own."
            )
    Path(copy).unlink(missing_ok=True)
    return ""


def _begin_alike(first: str, second: str) -> bool:
    """Either may have been read while it was only half written."""
    with open(first, "rb") as one, open(second, "rb") as other:
        while (ours := one.read(_CHUNK)) and (theirs := other.read(_CHUNK)):
            if not (ours.startswith(theirs) or theirs.startswith(ours)):
                return False
    return True
