"""Judges what `client.shared_files` reports of another trial's file.

Trials may well fill a shared cache with the same data, or add to a list of results. So the search
stops only if something was lost, or if a trial starts from what another has trained.
"""

import contextlib
import gzip
from pathlib import Path
from typing import IO, Any

_CHUNK = 1 << 20
_REMEDY = (
    "\nHave the script write to a relative path, which lies in each trial's own run. Or have it "
    "take the folder from a flag, and name an empty one, in which each trial then gets a folder "
    "of its own."
)


class Overwrites:
    """It compares a file once two more steps show that it is fully written."""

    def __init__(self, step_mark: Path | None) -> None:
        self.problem = ""  # why the search must stop
        self._pending: list[tuple[int, dict[str, Any]]] = []
        self._step_mark = step_mark

    def add(self, message: dict[str, Any], steps: int) -> None:
        if "copy" in message:
            self._pending.append((steps + 2, message))
        else:
            self.problem = (
                f"a trial starts by reading {message['shared']}, which trial {message['owner']} "
                f"wrote as it trained, so its result would not be its own.{_REMEDY}"
            )

    def check(self, steps: int, has_ended: bool = False) -> None:
        if steps and self._step_mark:
            with contextlib.suppress(OSError):
                self._step_mark.parent.mkdir(exist_ok=True)
                self._step_mark.touch()
            self._step_mark = None
        while self._pending and (has_ended or self._pending[0][0] <= steps) and not self.problem:
            self.problem = _problem(**self._pending.pop(0)[1])


def _problem(shared: str, owner: str, copy: str, deletes: bool) -> str:
    try:
        is_lost = not _begins_with(shared, copy)
    except (OSError, EOFError):  # unless this trial deleted it first, it was temporary
        is_lost = deletes
    if not is_lost:
        Path(copy).unlink(missing_ok=True)
        return ""
    return (
        f"trials {'delete' if deletes else 'overwrite'} each other's file {shared}, so the "
        f"winner's would be lost. That of trial {owner} is saved as {copy}.{_REMEDY}"
    )


def _begins_with(new: str, old: str) -> bool:
    """Either may have been read while it was half written, and JSON grows within its brackets."""
    with _open(new) as new_file, _open(old) as old_file:
        while (ours := new_file.read(_CHUNK)) and (theirs := old_file.read(_CHUNK)):
            is_longer = ours.startswith(theirs.rstrip()[:-1].rstrip() + b",")
            if not (ours.startswith(theirs) or theirs.startswith(ours) or is_longer):
                return False
    return True


def _open(path: str) -> IO[bytes] | gzip.GzipFile:
    """A gzip file holds the time at which it was written."""
    return gzip.open(path) if path.endswith(".gz") else open(path, "rb")
