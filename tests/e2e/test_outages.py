"""Signals from outside, runs of failures, limits and lack of memory."""

import contextlib
import os
import signal
from pathlib import Path

import psutil
import pytest
from harness import wait_until
from test_endings import assert_whole, start_gated, statuses, wait_at_gate


def trial_processes(project):
    """The first process of each trial."""
    found = []
    for process in project.processes():
        with contextlib.suppress(psutil.Error):
            is_in_trial = process.cwd() in [str(trial.dir) for trial in project.trials]
            found += [process] if is_in_trial and process.name() != "sleep" else []
    return found


def test_sigterm_to_every_process_in_any_order_costs_no_work(project):
    search = start_gated(project)
    for attempt, is_children_first in enumerate([False, True], 1):
        wait_at_gate(project, attempt)
        for process in sorted(project.processes(), key=lambda p: p.pid, reverse=is_children_first):
            with contextlib.suppress(psutil.Error):
                process.terminate()
        assert "Traceback" not in project.finish(search, fails=True)
        project.assert_nothing_left()
        assert [statuses(project)[x] for x in (0, 1, 2)] == ["completed", *["terminated"] * 2]
        search = project.start(f"run --restart {project.search.id}")
    project.open_gate()
    project.finish(search)
    assert_whole(project)
    assert all(trial.output.count("starting after step 0") == 1 for trial in project.trials[:3])


def test_a_signalled_trial_that_exits_with_0_is_not_completed(project):
    project.add("flags.py").write(
        "train.py",
        """
        import signal, sys
        from flags import wait_for
        x = 0
        if x == 1:
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        print("loss:", x)
        if x < 3:
            wait_for()
        """,
    )
    search = project.start("run train.py x=[1,2,3] -o raytune --minimize loss -Fo num-cpus=2")
    wait_until(lambda: len([t for t in project.trials if t.values()]) == 2)
    for process in trial_processes(project):
        is_first = process.cwd() == str(project.by("x")[1].dir)
        process.send_signal(signal.SIGTERM if is_first else signal.SIGINT)  # which Guild swallows
    assert "A signal or an outage ended 2 trials" in project.finish(search)
    assert statuses(project) == {1: "terminated", 2: "terminated", 3: "completed"}
    assert project.best.flags["x"] == 3


def test_a_run_of_failures_stops_the_search_until_they_are_retried(project):
    project.write(
        "train.py", "import os\nx = 0.0\nopen(os.environ['GATES'] + '/gate')\nprint('loss:', x)"
    )
    options = "-Fo max-failures-in-a-row=3 -Fo max-concurrent=1"
    console = project.guild(f"run train.py x=uniform[0:1] -o raytune -m 5 {options}", fails=True)
    assert f"3 failed like {project.trials[0].short_id}: FileNotFoundError" in console
    project.open_gate()
    project.guild(console.partition("failed trials again: guild ")[2].splitlines()[0])
    assert [trial.status for trial in project.trials] == ["completed"] * 5


def test_time_limits_leave_a_winner(project):
    project.define("curve.py", {"x": [2, 1], "gate_at": 2}, raytune={"num-cpus": 2})
    console = project.guild("run op --minimize loss -Fo time-budget=4")
    assert "The time budget is spent" in console
    assert [trial.data["state"] for trial in project.trials] == ["interrupted"] * 2
    assert [trial.status for trial in project.trials] == ["terminated"] * 2
    assert project.best.flags["x"] == 1

    restart = f"run --restart {project.search.id} -Fo time-budget=null -Fo trial-timeout=5s"
    assert project.guild(restart).count("ran past trial-timeout") == 2
    assert [trial.data["state"] for trial in project.trials] == ["terminated"] * 2
    assert project.best.flags["x"] == 1


def test_a_trial_at_max_steps_may_save(project):
    project.write(
        "train.py",
        """
        import time
        then = ""
        for step in range(3 if then == "goes-on" else 2):
            print("loss:", 1 / (step + 1))
        time.sleep(0.5 if then == "saves" else 1000)
        open("model.txt", "w")
        """,
    )
    options = "-o raytune --minimize loss -Fo max-steps=2 -Fo wind-down=3 -Fo cpus-per-trial=0.5"
    project.guild(f"run train.py then=[saves,hangs,goes-on] {options}")
    assert [(t.status, t.values()) for t in project.trials] == [("completed", [1, 0.5])] * 3
    assert [(t.dir / "model.txt").exists() for t in project.trials] == [True, False, False]


@pytest.fixture
def memory_cgroup():
    """A cgroup of 2 GB, below that of this process."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    base = f"memory{own['memory']}" if "memory" in own else own.get("", "")
    folder = Path(f"/sys/fs/cgroup/{base}/raytune-test-{os.getpid()}")
    limit = "memory.limit_in_bytes" if "memory" in own else "memory.max"
    try:
        try:
            folder.mkdir()
            with (folder / limit).open("r+") as file:
                file.write(str(2 << 30))
        except OSError:
            pytest.skip("no cgroup with a memory limit can be made here")
        yield folder
    finally:
        with contextlib.suppress(OSError):
            folder.rmdir()


def test_the_kernel_kills_the_trial_that_fills_the_memory(memory_cgroup, project):
    project.write("train.py", "gb = 0\nheld = b'x' * (gb << 30)\nprint('loss:', gb)")
    enter = ["sh", "-c", f'echo $$ > {memory_cgroup}/cgroup.procs && exec "$@"', "-"]
    project.guild("run train.py gb=[4,0] -o raytune -Fo max-concurrent=1", prefix=enter)
    assert [trial.status for trial in project.trials] == ["error", "completed"]
    assert project.trials[0].data["message"] == "ran out of memory with no other trial running"


def test_a_fork_server_that_cannot_start_is_not_restarted_for_ever(project):
    project.write("train.py", "x = 0")
    project.write("guild.yml", "op: {main: train, flags: {x: [1, 2]}, env: {PYTHONHOME: /nowhere}}")
    console = project.guild("run op -o raytune", fails=True)
    assert "encodings" in console
    assert statuses(project) == {1: "error", 2: "error"}


def test_deleting_a_finished_member_and_a_paused_trial(project):
    flags = {"x": [0, 1], "fold": [0, 1], "steps": 2, "gate_at": 1, "gate_fold": 1}
    project.define("curve.py", flags, raytune={"average-over": "fold", "max-concurrent": 1})
    search = project.start("run op")
    wait_until(lambda: [trial for trial in project.trials if "at the gate" in trial.output])
    project.guild(f"runs rm -yp {project.trials[0].id}")
    project.open_gate()
    assert "Traceback" not in project.finish(search)
    assert {t.flags["x"] for t in project.trials if "best" in t.tags} == {1}

    flags = {"x": "uniform[0.0:9.0]", "steps": 6, "save_every": 1, "gate_at": 4}
    options = {"scheduler": "pbt", "perturb-every": 2, "max-concurrent": 1}
    project.define("curve.py", flags, raytune=options)
    (project.gates / "gate").unlink()
    earlier, search = project.search, project.start("run op -m 4")
    wait_until(
        lambda: project.search != earlier and any("gate" in t.output for t in project.trials)
    )
    project.guild(f"runs rm -yp {' '.join(t.id for t in project.trials if t.status == 'pending')}")
    project.open_gate()
    assert "Traceback" not in project.finish(search)
    assert [(t.status, len(t.values())) for t in project.trials] == [("completed", 6)] * 4


def test_input_beyond_the_limits_gets_one_line(project):
    project.write("train.py", "x = 0")
    message = project.refused("run train.py x=range[0:1000000000000] -o raytune")
    assert message.splitlines()[-1].startswith("guild: flag x: range[0:1000000000000] is a list of")
    project.write("guild.yml", "op: {main: train, flags: {x: 'range[1:3]'}, raytune: {}}")
    assert project.guild("run op --print-trials").split() == "# x 1 1 2 2 3 3".split()
