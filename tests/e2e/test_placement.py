"""Which GPUs and cores each trial really sees. The GPUs are Ray's logical ones."""

import json
import os

import pytest
from harness import wait_until


def devices(project):
    return [trial.json("seen.json")["devices"] for trial in project.trials]


@pytest.mark.parametrize(
    ("arguments", "visible", "expected"),
    [
        ("-Fo gpus-per-trial=0.5 -Fo gpu-order=2,0,1", "0,1,2", ["2", "0", "1", "2"]),
        (
            "-Fo gpus-per-trial=0.5 -Fo gpu-placement=pack",
            "GPU-a,GPU-b",
            ["GPU-a"] * 2 + ["GPU-b"] * 2,
        ),
        ("-Fo gpus-per-trial=2 --gpus 7,6,5,4,3,2,1,0", "9", ["7,6", "5,4", "3,2", "1,0"]),
    ],
)
def test_gpu_placement(project, arguments, visible, expected):
    project.define("holds.py", {"x": [1, 2, 3, 4], "together": 4}, raytune={"cpus-per-trial": 0.25})
    project.guild(f"run op {arguments}", {"CUDA_VISIBLE_DEVICES": visible})
    assert devices(project) == expected


def test_four_data_sets_on_four_gpus(project):
    names = ["a", "bb", "ccc", "dddd"]
    options = {"gpu-by": "data", "average-over": "data", "gpus-per-trial": 0.33, "num-gpus": 4}
    project.define("holds.py", {"x": [3, 1, 2, 4], "data": names, "together": 12}, raytune=options)
    console = project.guild("run op -Fo num-cpus=4 -Fo cpus-per-trial=0.25")
    assert "16 trials, 12 at a time" in console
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


def test_members_that_run_in_turn_are_pruned_together(project):
    flags = {"x": [1, 5, 0], "fold": [0, 10], "steps": 4, "save_every": 1, "fail_at": 2}
    options = {"average-over": "fold", "scheduler": "asha", "max-concurrent": 1, "retries": 1}
    project.define("curve.py", flags, raytune=options)
    project.guild("run op -m 2 --random-seed 1 x=[1,5]")
    assert [(t.flags["x"], t.flags["fold"], t.get("pruned")) for t in project.trials] == [
        (1, 0, False),
        (1, 10, False),
        (5, 0, True),
        (5, 10, True),
    ]
    assert project.trials[0].values("loss_mean") == pytest.approx([6 + 1 / n for n in (1, 2, 3, 4)])
    assert len(project.trials[3].values()) == 1

    project.guild(f"runs rm -y -p {project.trials[1].id}")
    project.guild(f"run --restart {project.search.id}")
    assert sorted(t.flags["fold"] for t in project.trials if "best" in t.tags) == [0, 10]
    assert len(project.trials) == 4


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


def test_resize_even(project):
    project.define("grows.py", {"x": [1, 2, 3, 4]}, raytune={"resize": "even", "num-cpus": 8})
    search = project.start("run op")
    for x in (1, 2, 3, 4):
        wait_for_view(project, x, [2, 0, 2, 0])
    project.open_gate("end-4")
    wait_until(
        lambda: [p for p in project.gates.glob("view-[123]") if json.loads(p.read_text())[0] == 3]
    )
    project.open_gate("end-3")
    wait_for_view(project, 1, [4, 0, 4, 0])
    project.open_gate("end-2")
    wait_for_view(project, 1, [8, 0, 8, 0])
    project.open_gate("end-1")
    assert "resized to 8 CPUs and 0 GPUs" in project.finish(search)
    survivor = project.by("x")[1]
    counts = survivor.values("count")
    assert counts == list(range(1, len(counts) + 1))
    assert [attempt["cpus"] for attempt in survivor.data["attempts"]][:2] == [1, 2]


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
    project.finish(search)


def test_a_trial_with_no_checkpoint_is_not_resized(project):
    project.define("curve.py", {"x": [1, 2], "steps": 5}, raytune={"resize": "even", "num-cpus": 4})
    assert project.guild("run op").count("are not resized") == 1
    assert [len(trial.data["attempts"]) for trial in project.trials] == [1, 1]
