"""Keeps the report of the option `publish` up to date. A process of its own draws it."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from guild_raytune.compat.guild.runs import Run
from guild_raytune.core import exit_handling
from guild_raytune.search import notifications as told
from guild_raytune.store.search import SearchRecord

_LEAST_SECONDS = 20
_REST = 10  # times as long as the last report took


class ReportRefresher:
    def __init__(self, search: Run) -> None:
        self._search, self._is_stale = search, False
        self._process: subprocess.Popen[bytes] | None = None
        self._began = time.monotonic()
        self._due = self._began + _LEAST_SECONDS

    def __call__(self, notification: told.Notification) -> None:
        self._is_stale |= isinstance(notification, told.TrialEnded)
        if not isinstance(notification, told.Tick):
            return
        now = time.monotonic()
        if self._process and self._process.poll() is not None:
            self._process, self._due = None, now + max(_LEAST_SECONDS, _REST * (now - self._began))
        if self._is_stale and not self._process and now > self._due:
            command = [sys.executable, "-m", __name__, str(self._search.dir)]
            self._process = subprocess.Popen(command, start_new_session=True)
            self._is_stale, self._began = False, now

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()


def write(search: SearchRecord, say: Callable[[str], object] | None = None) -> Path | None:
    """Returns the page, if one was asked for. A confirmation goes into its first search's."""
    if search.plan and search.plan.confirms:
        search = SearchRecord.open(Run.with_id(search.plan.confirms)) or search
    if not (search.plan and (folder := search.plan.options.publish)):
        return None
    from guild_raytune.reporting.report import writer

    return writer.write(search, Path(folder), search.plan.options.publish_top, say)


def main() -> int:
    os.nice(10)
    if search := SearchRecord.open(Run(Path(sys.argv[1]))):
        write(search)
    return 0


if __name__ == "__main__":
    exit_handling.run(main)
