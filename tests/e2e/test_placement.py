"""Which GPUs and cores each trial really sees. The GPUs are Ray's logical ones."""

import json
import os

import pytest
from harness import LOOPBACK_ONLY, can_unshare, wait_until


def devices(project):
    return [trial.json("seen.json")["devices"] for trial in project.trials]


def test_the_gpus_of_the_command_line_are_shared_in_the_given_order(project):
    project.define("holds.py", {"x": [1, 2, 3, 4], "together": 4}, raytune={"cpus-per-trial": 0.25})
    arguments = "--gpus 7,GPU-a,5 -Fo gpus-per-trial=0.5 -Fo gpu-order=5,7 -Fo preload=always"
    project.guild(f"run op {arguments}", {"CUDA_VISIBLE_DEVICES": "9"})
    assert devices(project) == ["5", "7", "GPU-a", "5"]
    assert all(trial.data["attempts"][0]["forked"] for trial in project.trials)


def test_four_data_sets_on_four_gpus(project):
    names = ["a", "bb", "ccc", "dddd"]
    options = {"gpu-by": "data", "average-over": "data", "gpus-per-trial": 0.33, "num-gpus": 4}
    project.define("holds.py", {"x": [3, 1, 2, 4], "data": names, "together": 12}, raytune=options)
    project.write("holds.py", (project.dir / "holds.py").read_text() + "import tqdm  # preloadable")
    console = project.guild("run op -Fo num-cpus=4 -Fo cpus-per-trial=0.25")
    assert "untested with several real GPUs (preload=always forks anyway)" in console
    assert "16 trials, 12 at a time" in console
    assert not any(trial.data["attempts"][0]["forked"] for trial in project.trials)
    placed = sorted(zip((t.flags["data"] for t in project.trials), devices(project), strict=True))
    assert placed == sorted(list(zip(names, "0123", strict=True)) * 4)
    seen = [trial.json("seen.json") for trial in project.trials]
    for one in seen:
        sharing = [
            s
            for s in seen
            if s["devices"] == one["devices"] and s["began"] <= one["began"] < s["ended"]
        ]
        assert len(sharing) <= 3
    for trial in project.trials:
        assert trial.values("loss_mean") == [trial.flags["x"] + 2.5]
        assert ("best" in trial.tags) == (trial.flags["x"] == 1)
    assert "--min loss_mean" in console

    project.guild(f"runs rm -y -p {project.trials[5].id}")
    project.guild(f"run --restart {project.search.id} -Fo max-concurrent=1")
    assert sorted(t.flags["data"] for t in project.trials if "best" in t.tags) == names
    assert len(project.trials) == 16


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two CPUs")
def test_pin_cpus(project):
    project.define("holds.py", {"x": [1, 2], "together": 2}, raytune={"pin-cpus": True})
    project.guild("run op")
    (first,), (second,) = (trial.json("seen.json")["mask"] for trial in project.trials)
    assert first != second
    assert {first, second} <= os.sched_getaffinity(0)


def wait_for_view(project, x, view):
    """`view` is the trial's CPUs and GPUs by `allocation()`, and its threads and devices."""
    path = project.gates / f"view-{x}"
    wait_until(
        lambda: path.exists() and json.loads(path.read_text()) == view, f"x={x} to hold {view}", 90
    )


def test_resize_best(project):
    options = {
        "resize": "best",
        "num-cpus": 8,
        "num-gpus": 8,
        "cpus-per-trial": 2,
        "gpus-per-trial": 2,
    }
    project.define("grows.py", {"x": [1, 2, 3, 4]}, raytune=options)
    search = project.start("run op -Fo 'resize-by=CPU=2 GPU=2'")
    wait_until(lambda: len([trial for trial in project.trials if trial.values()]) == 4)
    project.open_gate("end-4")
    wait_for_view(project, 1, [4, 4, 4, 4])
    wait_for_view(project, 2, [2, 2, 2, 2])
    project.open_gate("end-3")
    project.open_gate("end-2")
    wait_for_view(project, 1, [8, 8, 8, 8])
    project.open_gate("end-1")
    assert "resized to 8 CPUs and 8 GPUs" in project.finish(search)
    counts = project.by("x")[1].values("count")
    assert counts == list(range(1, len(counts) + 1))


RANK = """
    import os, subprocess, sys
    show = "import os; print(os.environ['OMP_NUM_THREADS'], os.environ['MKL_NUM_THREADS'])"
    with open(f"rank-{os.environ['RANK']}", "w") as file:
        subprocess.run([sys.executable, "-c", show], stdout=file, check=True)
"""


@pytest.mark.skipif(not can_unshare("--net"), reason="torchrun listens on every interface")
def test_the_ranks_of_a_launcher_share_the_cpus_in_a_trial_and_in_its_re_run(project):
    project.write("rank.py", RANK)
    project.write("run.sh", "torchrun --nproc-per-node 2 rank.py")
    options = "-Fo num-cpus=4 -Fo cpus-per-trial=4"
    project.guild(f"run raytune:command cmd='sh run.sh' x=[1] {options}", prefix=LOOPBACK_ONLY)
    (trial,) = project.trials
    project.guild(f"run --proto {trial.id}", prefix=LOOPBACK_ONLY)
    for run in (trial, project.runs[-1]):
        assert [path.read_text() for path in run.dir.glob("rank-*")] == ["2 2\n"] * 2
