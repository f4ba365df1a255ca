"""Sends a search signals at seeded random moments, and checks that no work is lost."""

import argparse
import contextlib
import itertools
import random
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import faults
import psutil
from harness import Project, wait_until

STEPS = 8
SIGNALS = [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT]
METHODS = {
    "auto": {"searcher": "auto"},
    "asha": {"scheduler": "asha"},
    "pbt": {"scheduler": "pbt", "perturb-every": 2},
    "average-over": {"scheduler": "asha", "average-over": "fold"},
}
NAMES = {"search": "operations.search", "actor": "TrialActor", "raylet": "raylet/raylet"}
VICTIMS = ["tree", "tree", "guild run", "search", "raylet", "actor", "fork server"] + ["trial"] * 3


def choose(project, search, victim, rng):
    """Of the forks of the fork server, a trial is the one that works in a run's folder."""
    if victim == "tree":
        found = sorted(project.processes(), key=lambda process: process.pid)
        return rng.choice([found, found[::-1], rng.sample(found, len(found))])
    if victim == "guild run":
        return [psutil.Process(search.pid)]
    found = project.processes_named(NAMES.get(victim, "runner.forkserver"))
    if victim not in NAMES:
        found = [each for each in found if ("/runs/" in each.cwd()) == (victim == "trial")]
    return rng.sample(found, min(1, len(found)))


def send(project, search, rng):
    """Returns the victim and the signal, or None if there was no such process."""
    victim, signum = rng.choice(VICTIMS), rng.choice(SIGNALS)
    try:
        processes = choose(project, search, victim, rng)
    except psutil.Error:
        return None
    pause = rng.choice([0, 0, 0.02])
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(signum)
        time.sleep(pause)
    if (victim, signum) == ("tree", signal.SIGKILL):  # a cgroup's kill misses no new process
        while project.processes():
            project.kill_all()
    return (victim, signum.name) if processes else None


def check(project, count, members):
    trials = project.trials
    places = sorted((trial.data["position"], trial.data["member"]) for trial in trials)
    assert places == list(itertools.product(range(count), range(members)))
    assert len(trials) == len(project.runs) - 1
    for trial in trials:
        seen = trial.exact("x_seen")  # under PBT it changes on the way
        assert trial.status == "completed", (trial, trial.data)
        assert len(seen) == trial.data["steps"], (trial, trial.data)
        assert len(seen) == STEPS or trial.get("pruned"), (trial, trial.data)
        expected = [x + trial.flags["fold"] + 1 / step for step, x in enumerate(seen, 1)]
        assert trial.exact("loss") == expected, trial
    best = min(trial.flags["x"] for trial in trials if not trial.get("pruned"))
    assert {trial.flags["x"] for trial in trials if "best" in trial.tags} == {best}
    project.assert_nothing_left()


def soak(project, method, signals, rng):
    options = METHODS[method] | {"num-cpus": 2}
    members = 2 if "average-over" in options else 1
    flags = {"x": "uniform[0.0:1.0]", "steps": STEPS, "seconds": 0.15, "save_every": 1}
    flags |= {"grandchild": 1, "fold": [0, 1] if members > 1 else 0}
    project.define("curve.py", flags, raytune=options)
    count, done = max(4, signals // (2 * members)), Counter()
    search = project.start(f"run op -m {count}", stdout=(log := (project.gates / "log").open("a")))
    wait_until(lambda: project.trials)
    while done.total() < signals:
        time.sleep(rng.uniform(0, 2))
        if search.poll() is not None:
            project.wait_for_processes(seconds=10)
            # To Guild, a killed process lives until the system has reaped it.
            wait_until(lambda: all(r.status != "running" for r in project.runs), "statuses", 10)
            count, started = count + 2 * (not search.returncode), project.search.get("started")
            search = project.start(f"run --restart {project.search.id} -m {count}", stdout=log)
            wait_until(lambda at=started: project.search.get("started") != at)
            wait_until(lambda s=search: s.poll() is not None or project.processes_named("Actor"))
        elif sent := send(project, search, rng):
            done[sent] += 1
            print(f"{method} {done.total():3}: {sent[1]} to {sent[0]}", flush=True)
            if sent[0] in ("tree", "guild run", "search"):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    search.wait(8)
    search.wait()
    project.wait_for_processes(seconds=10)
    project.guild(f"run --restart {project.search.id} -m {count}")
    check(project, count, members)
    assert "Traceback" not in (project.gates / "log").read_text()
    attempts = sum(len(trial.data["attempts"]) for trial in project.trials)
    print(f"{method}: {signals} signals, {len(project.trials)} trials in {attempts} attempts")


def simulate(least, seed):
    count = searches = 0
    while count < least:
        count, searches = count + faults.survive(f"{seed}/{searches}"), searches + 1
    print(f"simulated: {count} faults in {searches} searches")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--signals", type=int, default=300)
    parser.add_argument("--faults", type=int, default=100_000, help="on the simulated executor")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    simulate(args.faults, args.seed)
    for name in METHODS if args.signals else ():
        root = Path(tempfile.mkdtemp())  # it is kept if a check fails
        with contextlib.closing(Project(root)) as made:
            soak(made, name, args.signals // len(METHODS), random.Random(f"{args.seed}/{name}"))
        shutil.rmtree(root)
    print("No trial was lost, doubled or ended early, and no process was left.")
