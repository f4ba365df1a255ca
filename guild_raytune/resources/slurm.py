"""The SLURM job in which this process runs, and how much time it has left."""

import math
import os
import re
import subprocess
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

_ANSWER_SECONDS = 10
_ASK_SECONDS = 5, 60  # between two questions: often near the limit, and otherwise seldom


@dataclass(frozen=True)
class Job:
    """One run of a job's script. SLURM runs it again each time that it requeues the job."""

    cluster: str
    id: str  # each task of an array has its own
    restarts: int = 0
    started: str | None = None  # tells two jobs apart that got the same id

    def has_id_of(self, other: "Job") -> bool:
        return (self.cluster, self.id) == (other.cluster, other.id)

    def is_same(self, other: "Job") -> bool:
        starts = {self.started, other.started} - {None}  # SLURM may not have answered
        return self.has_id_of(other) and self.restarts == other.restarts and len(starts) < 2

    def follows(self, earlier: "Job") -> bool:
        return self.has_id_of(earlier) and self.restarts > earlier.restarts


def current_job() -> Job | None:
    env = os.environ
    if not (job_id := env.get("SLURM_JOB_ID")):
        return None
    shown = _show(job_id)
    # A job that another has submitted inherits that one's variable.
    count = shown.get("Restarts") or env.get("SLURM_RESTART_COUNT", "")
    # scrontab requeues its job for each date, and means a new start by that.
    is_requeued = count.isdecimal() and "CronJob" not in shown
    started = env.get("SLURM_JOB_START_TIME") or shown.get("StartTime")
    return Job(env.get("SLURM_CLUSTER_NAME", ""), job_id, int(count) if is_requeued else 0, started)


class TimeLimit:
    """It keeps asking SLURM, since a limit moves when it is extended or the job is suspended."""

    def __init__(self, job: Job, monotonic: Callable[[], float]) -> None:
        """`monotonic` stands still while the job is suspended."""
        self._job, self._monotonic, self._end = job, monotonic, math.inf
        # SLURM sets this since 23.02, and never updates it. If it has passed, it was moved.
        if (left := _seconds_until(os.environ.get("SLURM_JOB_END_TIME", ""))) > 0:
            self._end = monotonic() + left
        self._ask()
        threading.Thread(target=self._keep_asking, daemon=True).start()

    def seconds_left(self) -> float:
        return self._end - self._monotonic()

    def _ask(self) -> None:
        if end := _show(self._job.id).get("EndTime"):
            self._end = self._monotonic() + _seconds_until(end)

    def _keep_asking(self) -> None:
        shortest, longest = _ASK_SECONDS
        while True:
            time.sleep(min(max(self.seconds_left() / 4, shortest), longest))
            self._ask()


def _seconds_until(timestamp: str) -> float:
    return int(timestamp) - time.time() if timestamp.isdecimal() else math.inf


def _show(job_id: str) -> dict[str, str]:
    """What SLURM says of the job. It is empty where SLURM cannot be asked, as in a container."""
    try:
        lines = subprocess.run(
            ["scontrol", "--oneliner", "show", "job", job_id],
            env=os.environ | {"SLURM_TIME_FORMAT": "%s"},
            capture_output=True,
            errors="replace",
            timeout=_ANSWER_SECONDS,
        ).stdout.splitlines()
    except (OSError, subprocess.TimeoutExpired):
        return {}
    # One task of an array has the id of the whole array, for which all tasks are listed.
    own = next((line for line in lines if line.startswith(f"JobId={job_id} ")), "")
    return dict(re.findall(r" (Restarts|StartTime|EndTime|CronJob)=(\S+)", own))
