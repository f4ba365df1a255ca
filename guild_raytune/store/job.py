"""What a search remembers of its SLURM job, so that it can go on when the job is requeued."""

import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from guild_raytune.compat.guild.runs import Run
from guild_raytune.resources.slurm import Job
from guild_raytune.store import formats

_KEPT_SECONDS = 30 * 24 * 3600  # after so long, the same id is taken for another job's


@dataclass
class Start:
    """One command of the job's script that starts or restarts the search, over all requeues."""

    seconds: float = 0  # of its time budget
    has_ended: bool = False
    progress: int | None = None  # of its trials, when the job's time last ran out


class JobRecord:
    """For the process that holds the search's lock."""

    def __init__(self, search: Run, job: Job) -> None:
        self.job, self._path = job, _path(search)
        self._starts: list[Start] = []
        self._begun = 1  # how many of them this run of the script has come to
        if earlier := last_job(search):
            stored = formats.load(self._path)
            if job.is_same(earlier) or job.follows(earlier):
                self._starts = [Start(**each) for each in stored["starts"]]
            if job.is_same(earlier):
                self._begun += stored["begun"]
        if len(self._starts) < self._begun:
            self._starts.append(Start())
        self.start = self._starts[self._begun - 1]
        self.save()

    def save(self) -> None:
        starts = list(map(asdict, self._starts))
        formats.save(self._path, {"job": asdict(self.job), "starts": starts, "begun": self._begun})


def last_job(search: Run) -> Job | None:
    """The one in which it last ran, or runs now."""
    path = _path(search)
    return Job(**formats.load(path)["job"]) if path.exists() else None


def has_run_in(search: Run, job: Job) -> bool:
    return bool((last := last_job(search)) and job.is_same(last))


def seconds_since_saved(search: Run) -> float:
    return time.time() - _path(search).stat().st_mtime


def seconds_spent(search: Run) -> float | None:
    """Of its time budget, if it was last started in a job."""
    path = _path(search)
    if not path.exists() or path.stat().st_mtime < search.get("started", 0) / 1e6:
        return None
    stored = formats.load(path)
    return stored["starts"][stored["begun"] - 1]["seconds"]


def is_recent(searches: Iterable[Run]) -> bool:
    """Whether one of them has run lately."""
    return any(last_job(run) and seconds_since_saved(run) < _KEPT_SECONDS for run in searches)


def _path(search: Run) -> Path:
    return search.ours / "job.json"
