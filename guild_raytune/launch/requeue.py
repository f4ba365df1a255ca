"""Finds the search that a `guild run` command began before SLURM requeued its job."""

import contextlib
import hashlib
import sys
from dataclasses import asdict
from pathlib import Path

from guild_raytune.compat.guild.launch import Launch
from guild_raytune.compat.guild.runs import Run
from guild_raytune.resources import slurm
from guild_raytune.resources.slurm import Job
from guild_raytune.store import job as job_record
from guild_raytune.store.search import runs

# A job that is requeued may get other nodes, so its script may give these other values.
_OF_THE_NODES = ("address", "num-cpus", "num-gpus")
_ORIGIN = "slurm"  # the attribute that says which job and which command began a search


def take_up_earlier(launch: Launch) -> bool:
    """Turns the command into a restart, if it has a search. Otherwise marks the new one as its."""
    if launch.restarted or not launch.starts_trials or not (job := slurm.current_job()):
        return False
    typed = repr(launch.as_typed(without=_OF_THE_NODES)).encode(errors="replace")
    command = hashlib.sha256(typed).hexdigest()  # since a flag may hold a secret
    left = [run for run in _begun_earlier(job) if not _claim_path(run, job).exists()]
    for run in left:
        if run.get(_ORIGIN)["command"] == command:
            with contextlib.suppress(FileExistsError):  # the same command may run twice at once
                _claim_path(run, job).touch(exist_ok=False)
                print(
                    f"Job {job.id} was requeued, and has search {run.short_id} from before",
                    flush=True,
                )
                launch.become_restart(run, keep=_OF_THE_NODES)
                return True
    if left:
        print(
            f"Job {job.id} was requeued, but none of its searches was begun by this very command, "
            f"so a new one starts. To go on instead: guild run --restart {left[0].short_id}",
            file=sys.stderr,
        )
    launch.set_attribute(_ORIGIN, {"job": asdict(job), "command": command})
    return False


def _begun_earlier(job: Job) -> list[Run]:
    """The job's searches from before it was requeued, in the order in which it began them."""
    origins = {run: Job(**origin["job"]) for run in runs() if (origin := run.get(_ORIGIN))}
    others = {
        run: each for run, each in origins.items() if job.has_id_of(each) and not job.is_same(each)
    }
    if all(map(job.follows, others.values())) and job_record.is_recent(others):
        return sorted(others, key=lambda run: run.get("initialized"))
    for run in others:  # SLURM has given the id of their job to this one
        run.unset(_ORIGIN)
    return []


def _claim_path(search: Run, job: Job) -> Path:
    return search.ours / f"requeued-{job.restarts}"
