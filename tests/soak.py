"""Kills a search, an actor or a trial at seeded random moments, and checks that nothing is lost."""

import argparse
import contextlib
import os
import random
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
from harness import Project, wait_until

STEPS = 8
VICTIMS = [
    "guild run",
    "process group",
    "search",
    "actor",
    "actor",
    "trial",
    "trial",
    "fork server",
]


def candidates(project, victim):
    """Of the forks of the fork server, a trial is the one that works in a run's folder."""
    if victim in ("search", "actor"):
        return project.processes_named(
            {"search": "operations.search", "actor": "TrialActor"}[victim]
        )
    found = []
    for process in project.processes_named("runner.forkserver"):
        with contextlib.suppress(psutil.Error):
            found += [process] if ("/runs/" in process.cwd()) == (victim == "trial") else []
    return found


def kill(project, search, victim, rng):
    """Returns whether it found such a process alive."""
    if victim in ("guild run", "process group"):
        (os.kill if victim == "guild run" else os.killpg)(search.pid, signal.SIGKILL)
        return True
    with contextlib.suppress(IndexError, psutil.Error):
        rng.choice(candidates(project, victim)).kill()
        return True
    return False


def check(project, count):
    trials = project.trials
    assert sorted(trial.data["position"] for trial in trials) == list(range(count))
    assert len({trial.flags["x"] for trial in trials}) == count == len(project.runs) - 1
    for trial in trials:
        expected = [(step, trial.flags["x"] + 1 / step) for step in range(1, STEPS + 1)]
        assert (trial.status, trial.scalars["loss"]) == ("completed", expected), trial
    assert project.best.flags["x"] == min(project.by("x"))
    project.assert_nothing_left()


def soak(project, kills, rng):
    flags = {
        "x": "uniform[0.0:1.0]",
        "steps": STEPS,
        "seconds": 0.15,
        "save_every": 2,
        "grandchild": 1,
    }
    project.define("curve.py", flags, raytune={"retries": kills, "num-cpus": 2})
    search, done = project.start("run op -m 1000"), Counter()
    wait_until(lambda: project.trials)
    while done.total() < kills:
        time.sleep(rng.uniform(0, 6))
        victim = rng.choice(VICTIMS)
        if not kill(project, search, victim, rng):
            continue
        done[victim] += 1
        print(f"{done.total():2}: killed a {victim}, at {len(project.trials)} trials", flush=True)
        if victim in ("guild run", "process group", "search"):
            search.communicate()
            wait_until(lambda: not project.processes(), "all processes to end", seconds=10)
            assert "running" not in {run.status for run in project.runs}
            search = project.start(f"run --restart {project.search.id}")
    search.terminate()
    search.communicate()
    wait_until(lambda: not project.processes(), "all processes to end", seconds=10)
    count = len(project.trials) + 2
    project.guild(f"run --restart {project.search.id} -m {count}")
    check(project, count)
    attempts = sum(len(trial.data["attempts"]) for trial in project.trials)
    print(f"{kills} kills {dict(done)}: {count} trials in {attempts} attempts, each whole and once")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as root, contextlib.closing(Project(Path(root))) as made:
        soak(made, args.kills, random.Random(args.seed))
