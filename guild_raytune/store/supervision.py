"""Looks after a search's own run: one driver at a time, a true status, and nothing left behind."""

import contextlib
import os
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil

from guild_raytune.compat.guild.runs import Run
from guild_raytune.core import exit_handling, processes
from guild_raytune.core.errors import RayTuneError
from guild_raytune.resources import slurm
from guild_raytune.store import lock
from guild_raytune.store.search import SearchRecord
from guild_raytune.store.search_output import SearchOutput

_LOOK_SECONDS = 0.5


class Supervision:
    """The constructor forks, and returns only in the child. The parent cleans up after it."""

    def __init__(
        self,
        run: Run,
        secrets: Sequence[str] = (),
        can_resume: bool = False,
        finally_: Callable[[], None] = lambda: None,
    ) -> None:
        self._run, self._secrets, self._can_resume = run, secrets, can_resume
        self._finally, self._checked = finally_, 0.0
        self.guild_pid, self._pid, self._started = os.getppid(), os.getpid(), time.time()
        self.job = slurm.current_job()
        self._lock = lock.acquire(run, self.job)
        self._claim()
        self._output = SearchOutput(run) if can_resume else None
        self.scratch: Path = processes.make_scratch()
        processes.supervise(self._clean_up)

    def _claim(self) -> None:
        self._run.mark_running(self._pid, self._started)
        self._run.forget_secrets(self._secrets)

    def announce_end(self) -> None:
        """From now on, a restart waits for this process."""
        lock.announce_end(self._lock)

    def look_after(self) -> None:
        """Guild marks the run as ended when a `--restart` is refused, and may do so late for the
        start before this one. This undoes that."""
        if not self._output or time.monotonic() - self._checked < _LOOK_SECONDS:
            return
        self._checked = time.monotonic()
        if self._run.status not in ("running", "pending") and psutil.pid_exists(self._pid):
            self._claim()
            self._output.update(is_rebuilt=True)
        self._output.update()

    def _clean_up(self, code: int) -> None:
        self.announce_end()
        shutil.rmtree(self.scratch, ignore_errors=True)
        with contextlib.suppress(OSError, RayTuneError):
            if (code or not self._can_resume) and (search := SearchRecord.open(self._run)):
                search.abandon()
                if self._can_resume and code != exit_handling.BAD_INPUT:
                    print(f"Resume with: guild run --restart {self._run.short_id}", flush=True)
        with contextlib.suppress(OSError):
            self._finally()
            self._run.mark_ended(code)  # Guild does it again, unless it was killed
            if self._output:
                self._output.close()
