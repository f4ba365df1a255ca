"""Retries, and the schedulers that pause trials."""

import shutil

import pytest
from harness import wait_until

CURVE = [1, 1 / 2, 1 / 3, 1 / 4, 1 / 5]


def test_a_retried_trial_is_one_run_with_the_history_that_survived(project):
    flags = {"save_every": [0, 2], "steps": 5, "fail_at": 3}
    project.define("curve.py", flags, raytune={"retries": 1, "keep-checkpoints": 2})
    console = project.guild("run op")
    assert console.count("exited with status 1; trying again") == 2
    for save_every, trial in project.by("save_every").items():
        assert trial.scalars["loss"] == list(enumerate(CURVE, 1))
        assert "stale" not in trial.scalars
        assert "a passing fault" in trial.output
        assert trial.output.endswith(f"starting after step {save_every} with x=0\n")
    kept = sorted(
        path.name for path in (project.by("save_every")[2].dir / "raytune-checkpoints").iterdir()
    )
    assert kept == ["latest", "step-000002", "step-000004"]


def test_out_of_memory_waits_for_room_and_a_plain_bug_is_not_retried(project):
    project.write(
        "hungry.py",
        """
        import time
        from flags import GATES, first_time, flag, wait_for
        x = flag("x")
        if x == "holder":
            wait_for("has-failed")
            time.sleep(1)  # long enough for a retry that did not wait to fail again
            (GATES / "freed").touch()
        elif x == "bug":
            raise KeyError("a plain bug")
        elif x == "huge" or not (GATES / "freed").exists():
            first_time("has-failed")
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        print("loss: 1")
        """,
    )
    project.add("flags.py").write("guild.yml", "op: {exec: python hungry.py, flags: {x: ''}}")
    options = "-o raytune -Fo retries=-1 -Fo num-cpus=2"
    console = project.guild(f"run op x=[holder,crowded,bug,huge] {options}")
    trials = project.by("x")
    assert "ran out of memory; trying again once another trial has ended" in console
    assert (trials["crowded"].status, len(trials["crowded"].data["attempts"])) == ("completed", 2)
    assert (trials["bug"].status, len(trials["bug"].data["attempts"])) == ("error", 1)
    assert trials["huge"].data["message"] == "ran out of memory with no other trial running"


def test_hyperband_pauses_trials_within_their_runs(project):
    flags = {"x": [4, 2, 7, 1, 8, 3, 9, 5, 6], "steps": 9, "save_every": 1}
    project.define("curve.py", flags, raytune={"scheduler": "hyperband", "max-steps": 9})
    project.guild("run op")
    trials = project.by("x")
    assert len(project.trials) == 9
    assert project.best == trials[1]
    assert len([trial for trial in trials.values() if trial.get("pruned")]) >= 3
    assert any(len(trial.data["attempts"]) > 1 for trial in trials.values())
    for x, trial in trials.items():
        assert trial.output.count("starting after step 0") == 1
        assert trial.values() == pytest.approx(
            [x + 1 / n for n in range(1, trial.data["steps"] + 1)]
        )


def test_a_trial_that_is_deleted_while_it_waits_is_made_again(project):
    flags = {"x": [1, 2], "steps": 2, "gate_at": 1, "gate_from": 2, "hungry": 1}
    project.define("curve.py", flags, raytune={"retries": -1, "num-cpus": 2})
    search = project.start("run op")
    wait_until(lambda: [t for t in project.trials if t.data["failures"] and t.status == "pending"])
    shutil.rmtree(deleted := project.by("x")[1].dir)
    project.open_gate()
    project.finish(search)
    assert [trial.values() for _, trial in sorted(project.by("x").items())] == [[2, 1.5], [3, 2.5]]
    assert not deleted.exists()
