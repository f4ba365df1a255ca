"""A trial has what a lone run would have, on the CPUs that the search was given."""

import gzip
import os

import psutil
import pytest
from harness import wait_until

MASK = sorted(os.sched_getaffinity(0))
OURS = {"CUDA_VISIBLE_DEVICES", "KMP_AFFINITY", "RUN_DIR", "RUN_ID"}
needs_two_cpus = pytest.mark.skipif(len(MASK) < 2, reason="one CPU cannot be narrowed")


class TestAForkIsLikeALoneRun:
    @pytest.fixture(scope="class")
    def console(self, shared):
        del shared.add("introspect.py").env["TEST_QUICK_IMPORTS"]  # which changes the exit
        env = {"OMP_PROC_BIND": "true", "OMP_PLACES": "cores", "MINE": "1", "SLURM_NTASKS": "4"}
        return shared.guild("run introspect.py x=[1,2] -o raytune", env, ["nice", "-n", "3"])

    @pytest.fixture(scope="class")
    def lone(self, shared, console):
        shared.guild(f"run --proto {shared.by('x')[1].id}", {"MINE": "1"}, ["nice", "-n", "3"])
        return shared.runs[-1]

    def test_trials_and_their_loaders_keep_the_launch_mask(self, shared, console):
        assert console.count("Dropped OMP_PROC_BIND, OMP_PLACES") == 1
        for trial in shared.trials:
            seen = trial.json("seen.json")
            assert trial.data["attempts"][0]["forked"]
            assert (seen["mask"], seen["loader_mask"], seen["threads"]) == (MASK, MASK, 1)

    def test_the_process(self, shared, lone):
        assert shared.by("x")[1].json("seen.json")["same"] == lone.json("seen.json")["same"]

    def test_the_environment(self, shared, lone):
        trial = shared.by("x")[1]
        forked, alone = (run.json("seen.json")["env"] for run in (trial, lone))
        differing = {name for name in forked | alone if forked.get(name) != alone.get(name)}
        assert (differing, forked["KMP_AFFINITY"]) == (OURS, "none")
        assert (forked["CUDA_VISIBLE_DEVICES"], forked["RUN_DIR"]) == ("", str(trial.dir))

    def test_each_has_fresh_randomness(self, shared, console):
        first, second = (trial.json("seen.json")["fresh"] for trial in shared.trials)
        assert all(a != b for a, b in zip(first, second, strict=True))

    def test_the_exit(self, shared, lone):
        for run in (shared.by("x")[1], lone):
            assert (run.dir / "unclosed.txt").read_text() == "flushed"
            assert (run.dir / "thread.txt").read_text() == "joined"
            assert (run.dir / "finalized").exists()
            assert run.output.endswith("atexit ran\n")
        assert gzip.decompress((shared.by("x")[1].dir / "unclosed.gz").read_bytes()) == b"closed"


TORCH_VIEW = """
    import os
    {first}
    import torch
    print("cpus:", len(os.sched_getaffinity(0)))
    print("threads:", torch.get_num_threads())
"""


@needs_two_cpus
def test_without_the_protection_a_trial_has_one_core(project):
    project.write("view.py", TORCH_VIEW.format(first=""))
    project.write("guild.yml", "op: {exec: python view.py}")
    project.guild("run op -o raytune -Fo openmp-binding=keep", {"OMP_PROC_BIND": "true"})
    assert project.trials[0].values("cpus") == [1]


@needs_two_cpus
def test_a_script_that_sets_its_threads_starts_cold(project):
    first = "os.environ['OMP_NUM_THREADS'] = os.environ['MKL_NUM_THREADS'] = '2'"
    project.write("view.py", TORCH_VIEW.format(first=first))
    project.write("guild.yml", "op: {exec: python view.py}")
    assert "since view.py changes the environment" in project.guild("run op -o raytune")
    assert project.trials[0].values("threads") == [2]


def test_under_taskset_trials_run_in_turn_on_that_cpu(project):
    project.define("holds.py", {"x": [1, 2, 3]}, raytune={})
    env = {"OMP_NUM_THREADS": "5", "RAY_ADDRESS": "auto", "MASTER_PORT": "29500"}
    console = project.guild("run op", env, ["taskset", "-c", str(MASK[-1])])
    assert "1 at a time on 1 CPU and 0 GPUs" in console
    seen = [trial.json("seen.json") for trial in project.trials]
    assert [each["mask"] for each in seen] == [MASK[-1:]] * 3
    assert seen[0]["ended"] < seen[1]["began"] < seen[1]["ended"] < seen[2]["began"]
    assert {each["env"]["OMP_NUM_THREADS"] for each in seen} == {"5"}
    assert "29500" not in {each["env"]["MASTER_PORT"] for each in seen}


def test_ray_listens_on_loopback_only(project):
    project.define("curve.py", {"x": [1, 2], "gate_at": 2}, raytune={"num-cpus": len(MASK) + 1})
    search = project.start("run op")
    wait_until(lambda: [t for t in project.trials if "at the gate" in t.output])
    sockets = [each for process in project.processes() for each in process.net_connections()]
    hosts = {address.ip for each in sockets for address in (each.laddr, each.raddr) if address}
    assert any(each.status == psutil.CONN_LISTEN for each in sockets)
    assert hosts <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert not project.processes_named("dashboard.py")
    running = next(trial for trial in project.trials if "at the gate" in trial.output)
    assert wait_until(running.values) == [running.flags["x"] + 1]
    assert running.status == "running"
    project.open_gate()
    assert f"Warning: num-cpus is {len(MASK) + 1}, but" in project.finish(search)


@needs_two_cpus
def test_check_names_the_hop_and_the_cause(project):
    output = project.guild("run raytune:check", {"OMP_PROC_BIND": "true", "MY_API_KEY": "k3y-k3y"})
    counts = {line[:21].strip(): line[21:].split()[:1] for line in output.splitlines()}
    assert counts["a plain Ray worker"] == ["1"]
    assert counts["launch"] == counts["its DataLoader worker"] == [str(len(MASK))]
    assert "CPUs are lost at 'after import torch'" in output
    assert "Remedy: unset OMP_PROC_BIND" in output
    assert "The plugin already protects" in output
    project.guild("publish -y")
    page = (project.dir / "published-runs" / project.runs[-1].id / "README.md").read_text()
    assert "CPUs are lost" in page
    assert "k3y" not in page
    project.assert_nothing_left()
