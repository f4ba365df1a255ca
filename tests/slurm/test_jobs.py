"""Searches in the jobs of a real SLURM."""

import fcntl
import json
import shutil
import time

import psutil
import pytest
from harness import REPOSITORY, wait_until
from slurm_cluster import Slurm, what_is_missing

pytestmark = pytest.mark.skipif(bool(what_is_missing()), reason=what_is_missing() or "")

ONE_NODE, SEVERAL_NODES = "examples/slurm/one-node.sbatch", "examples/slurm/several-nodes.sbatch"
GATED = {"x": [0, 1, 2], "steps": 4, "gate_at": 3, "gate_from": 1, "save_every": 1}
SUSPENDED = 5  # seconds, which the search must not count


@pytest.fixture
def slurm(project):
    shutil.copytree(REPOSITORY / "examples/slurm", project.dir / "examples/slurm")
    # A job must not spend its time waiting for another test's Ray, so the wait comes first.
    with open(project.env["TEST_RAY_LOCK"], "w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        project.env["TEST_RAY_LOCK"] = str(project.temp / "ray.lock")
        yield Slurm(project)


def searches(project):
    return [run for run in project.runs if run.get("slurm")]


def wait_at_gate(project, slurm, job, arrivals):
    def have_arrived():
        assert slurm.state(job) not in ("FAILED", "COMPLETED"), slurm.output(job)
        waiting = [t for t in project.trials if t.status == "running" and len(t.values()) == 2]
        return sum(trial.output.count("at the gate") for trial in waiting) == arrivals

    wait_until(have_arrived, "trials at the gate")


def seconds_spent(search):
    return json.loads((search.dir / ".guild/raytune/job.json").read_text())["starts"][0]["seconds"]


def assert_whole(project):
    assert len(project.trials) == 3
    for x, trial in project.by("x").items():
        assert trial.scalars["loss"] == [(step, x + 1 / step) for step in (1, 2, 3, 4)]


def test_a_task_of_an_array_is_suspended_and_requeued_in_its_second_search(project, slurm):
    project.define("curve.py", GATED, raytune={"minimize": "loss"})
    with (project.dir / "guild.yml").open("a") as guildfile:
        guildfile.write("pipe: {steps: [{run: op, flags: {x: [5, 6], gate_at: 0}}]}")
    script = """\
        #!/bin/bash -e
        guild run -y pipe
        guild run -y raytune:export dest=first
        srun guild run -y op -Fo time-budget=1h
        guild run -y raytune:export dest=second
        """
    project.write("job.sh", script)
    job = slurm.submit("--array=7 -c1 --open-mode=append -o slurm-%A.out job.sh")
    wait_at_gate(project, slurm, job, 1)
    first, second = searches(project)
    trial = project.processes_named("forkserver")[-1]
    assert len(trial.cpu_affinity()) == second.get("resources")["cpus"] == 1

    slurm.run(f"scontrol suspend {job}")
    wait_until(lambda: trial.status() == psutil.STATUS_STOPPED, "the trial to be suspended")
    before = seconds_spent(second)
    time.sleep(SUSPENDED)
    slurm.run(f"scontrol resume {job}")
    wait_until(lambda: seconds_spent(second) > before, "the search to go on")
    assert seconds_spent(second) - before < SUSPENDED

    before = seconds_spent(second)
    slurm.run(f"scontrol requeue {job}")
    wait_until(lambda: second.status == "terminated", "the search to stop")
    project.open_gate()
    assert slurm.wait(job) == "COMPLETED", slurm.output(job)
    console = slurm.output(job)
    assert searches(project) == [first, second]
    assert seconds_spent(second) > before
    assert "It had ended before the job was requeued: 2 completed" in console
    assert "goes on from its checkpoint at step 2" in console
    assert_whole(project)
    assert [(run.dir / "op").resolve() for run in project.runs if run.get("steps")] == [
        first.dir
    ] * 2
    for name, search in {"first": first, "second": second}.items():
        assert search.status == "completed"
        assert search.short_id in (project.dir / name / "README.txt").read_text()


def test_a_job_starts_no_trial_in_vain_and_requeues_itself_at_its_time_limit(project, slurm):
    project.define("curve.py", {"x": list(range(4)), "steps": 1, "seconds": 13})
    job = slurm.submit(f"-c1 --time=1 {ONE_NODE} op -o raytune --minimize loss")
    assert slurm.wait(job) == "COMPLETED", slurm.output(job)
    (search,) = searches(project)
    go_on = f"time limit is near. Go on with: guild run --restart {search.short_id}\n"
    assert go_on in slurm.output(job)
    assert "DUE TO TIME LIMIT" not in slurm.output(job)
    assert "source has changed" not in slurm.output(job)
    assert [len(trial.data["attempts"]) for trial in project.trials] == [1] * 4
    assert {run.status for run in project.runs} == {"completed"}


def test_two_nodes_go_on_after_a_requeue_and_leave_nothing_after_scancel(project, slurm):
    project.define("curve.py", GATED, raytune={"minimize": "loss"})
    job = slurm.submit(f"-N2 -c1 {SEVERAL_NODES} op")
    wait_at_gate(project, slurm, job, 2)
    slurm.run(f"scontrol requeue {job}")
    wait_at_gate(project, slurm, job, 4)
    (search,) = searches(project)
    assert search.get("resources").items() >= {"cpus": 2, "nodes": 2}.items()

    slurm.run(f"scancel {job}")
    assert slurm.wait(job) == "CANCELLED"
    wait_until(lambda: not project.processes_named("ray"), "the job's processes to end", 60)
    assert [run.status for run in project.runs] == ["terminated", "completed", *["terminated"] * 2]

    project.open_gate()
    job = slurm.submit(f"-N2 -c1 {SEVERAL_NODES} --restart {search.short_id}")
    assert slurm.wait(job) == "COMPLETED", slurm.output(job)
    assert_whole(project)
    wait_until(lambda: not project.processes_named("ray"), "the job's processes to end", 60)
