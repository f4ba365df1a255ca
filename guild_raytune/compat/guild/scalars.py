"""A run's scalars as Guild sees them, read faster than Guild reads them."""

import contextlib
import sqlite3
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from guild import index, tfevent

from guild_raytune.compat.guild.runs import Run
from guild_raytune.core import eventfile


def values(run: Run, name: str) -> list[float]:
    """One scalar of any run, in the order of its steps."""
    found = [s for path in _files(run) for s in eventfile.Reader(path).read() if s.name == name]
    return [scalar.value for scalar in sorted(found, key=lambda s: (s.at, s.time))]


class ScalarIndex:
    """Fills Guild's cache of scalars, so that the first `guild compare` need not."""

    def __init__(self) -> None:
        self._index: Any = None
        self._thread = ThreadPoolExecutor(1)  # only the one that opened a database may use it

    def refresh(self, run: Run) -> None:
        self._thread.submit(self._refresh, run).result()

    def _refresh(self, run: Run) -> None:
        # It is only a cache, and another Guild command may hold its lock.
        with contextlib.suppress(sqlite3.Error, OSError):
            if self._index is None:
                self._index = index.RunIndex()
                self._index._db.execute("PRAGMA synchronous = OFF")
            # Guild would go on showing what an earlier attempt wrote into a folder that is gone.
            for table in ("scalar", "scalar_source"):
                self._index._db.execute(f"DELETE FROM {table} WHERE run = ?", (run.id,))
            self._index._db.commit()
            for folder in {str(path.parent) for path in _files(run) if path.exists()}:
                self._index._scalar_reader._maybe_refresh_run_scalars(
                    run.as_guild, folder, tfevent._event_files_digest(folder), _scalars(folder)
                )


def _files(run: Run) -> list[Path]:
    return [*eventfile.find(run.dir), *eventfile.find_in_steps(run.dir), run.path(eventfile.OURS)]


def _scalars(folder: str) -> Iterator[tuple[str, float, int | None]]:
    for path in sorted(Path(folder).glob("*.tfevents.*")):
        yield from ((s.name, s.value, s.at) for s in eventfile.Reader(path).read())
