"""Stopping, killing, resuming and extending a search."""

import os
import shutil
import signal
import subprocess

import pytest
from harness import REPOSITORY, Project, can_unshare, wait_until

GATED = {"x": [0, 1, 2, 3], "steps": 4, "gate_at": 3, "gate_from": 1, "grandchild": 1}


def start_gated(project, arguments="", save_every=1):
    """Returns once x=0 has completed, and x=1 and x=2 wait after their second step."""
    project.define("curve.py", GATED | {"save_every": save_every}, raytune={"num-cpus": 2})
    search = project.start(f"run op --minimize loss {arguments}")
    wait_at_gate(project)
    return search


def wait_at_gate(project, attempt=1):
    def waiting():
        arrived = [t for t in project.trials if t.output.count("at the gate") == attempt]
        return [trial for trial in arrived if len(trial.values()) == 2]

    wait_until(lambda: len(waiting()) == 2, "two trials at the gate")


def statuses(project):
    return {x: trial.status for x, trial in project.by("x").items()}


def assert_whole(project):
    assert statuses(project) == dict.fromkeys(range(4), "completed")
    assert len(project.trials) == 4
    for x, trial in project.by("x").items():
        assert trial.scalars["loss"] == [(step, x + 1 / step) for step in (1, 2, 3, 4)]
    project.assert_nothing_left()


def snapshot(run):
    return {path: path.stat().st_mtime_ns for path in run.dir.rglob("*")}


def test_ctrl_c_and_restart(project):
    search = start_gated(project)
    os.killpg(search.pid, signal.SIGINT)
    console = project.finish(search, fails=True)
    assert "Traceback" not in console
    assert f"Resume with: guild run --restart {project.search.short_id}" in console
    assert statuses(project) == {0: "completed", 1: "terminated", 2: "terminated"}
    assert project.search.status == "terminated"
    project.assert_nothing_left()

    changed = project.refused(f"run --restart {project.search.id} save_every=2")
    assert "flag save_every was 1, and is now 2" in changed
    assert "the direction looks wrong" in project.refused(
        f"run --restart {project.search.id} --maximize loss"
    )

    before = snapshot(project.by("x")[0])
    project.open_gate()
    console = project.guild(f"run --restart {project.search.id}")
    assert console.count("goes on from its checkpoint at step 2") == 2
    assert "minimizing loss" in console
    assert snapshot(project.by("x")[0]) == before
    assert project.search.status == "completed"
    assert_whole(project)


def test_guild_stop_in_the_background(project):
    project.define("curve.py", GATED, raytune={"num-cpus": 2})
    project.start("run op --background", stdout=subprocess.DEVNULL).wait()
    wait_at_gate(project)
    search = project.search

    assert "is still running" in project.guild(f"run --restart {search.id}", fails=True)
    wait_until(lambda: search.status == "running", "the search to take its run back")
    assert "is still running" in project.guild(
        f"run --restart {search.id} -Fo retries=1", fails=True
    )

    project.guild(f"stop -y {project.by('x')[1].id}")
    wait_until(lambda: statuses(project).get(3) == "running")
    assert statuses(project) == {0: "completed", 1: "terminated", 2: "running", 3: "running"}

    project.guild(f"stop -y {search.id}")
    project.assert_nothing_left()
    assert search.status == "terminated"
    assert search.output.startswith("Search ")

    project.open_gate()
    console = project.guild(f"run --restart {search.id} -Fo max-concurrent=1")
    assert "from the start, since it has no checkpoint" in console
    assert statuses(project) == {0: "completed", 1: "terminated", 2: "completed", 3: "completed"}


def test_after_each_kind_of_kill_nothing_is_left_and_nothing_lost(project):
    search = start_gated(project)
    for attempt, victim in enumerate(["group", "operations.search", "scratch", "raylet/raylet"], 1):
        wait_at_gate(project, attempt)
        if victim == "group":
            os.killpg(search.pid, signal.SIGKILL)
        elif victim == "scratch":
            shutil.rmtree(next(project.temp.glob("rt*")))
        else:
            project.processes_named(victim)[-1].kill()
        console = project.finish(search, fails=True)
        project.assert_nothing_left()
        assert statuses(project) == {0: "completed", 1: "terminated", 2: "terminated"}
        assert list(project.temp.iterdir()) == []
        search = project.start(f"run --restart {project.search.id}")
    assert "Ray died" in console
    project.open_gate()
    project.finish(search)
    assert_whole(project)


def test_killed_actors_cost_no_retry_and_another_search_nothing(project, tmp_path):
    other = Project(tmp_path / "other")
    other.env["TEST_RAY_LOCK"] = str(tmp_path / "lock")  # this test needs two at once
    try:
        search, bystander = start_gated(project), start_gated(other)
        for process in project.processes_named("ray::TrialActor"):
            process.kill()
        wait_until(lambda: len(project.by("x")[2].data["attempts"]) == 2)
        other.open_gate()
        assert "trying again" not in other.finish(bystander)
        assert_whole(other)
        project.open_gate()
        assert "lost its Ray worker; trying again" in project.finish(search)
        assert_whole(project)
    finally:
        other.close()


def test_extending_after_deleting_and_moving(project, tmp_path):
    options = {"searcher": "optuna", "scheduler": "asha", "max-concurrent": 1, "rank-by": "last"}
    project.define("curve.py", {"x": "[0:14:9]", "steps": 2}, raytune=options)
    project.guild("run op -m 12 --maximize loss")
    assert project.trials[0].flags["x"] == 9
    deleted = project.best.flags["x"]
    project.guild(f"runs rm -y -p {project.best.id}")
    project.guild(f"export -y {tmp_path / 'archive'}")
    shutil.rmtree(project.home)
    project.home = tmp_path / "elsewhere"
    project.home.mkdir()
    project.env["GUILD_HOME"] = str(project.home)
    project.guild(f"import -y {tmp_path / 'archive'}")

    earlier = set(project.by("x"))
    console = project.guild(f"run --restart {project.search.id} -m 15")
    assert "maximizing loss with optuna and asha" in console
    assert sorted(trial.flags["x"] for trial in project.trials) == list(range(15))
    assert deleted not in earlier
    assert project.best.flags["x"] == 14
    # The new scheduler prunes by the earlier trials from its first one on.
    assert all(t.get("pruned") for x, t in project.by("x").items() if x not in earlier and x < 7)


def test_deleting_trials_while_the_search_runs(project):
    search = start_gated(project)
    for x in (1, 0):
        shutil.rmtree(project.by("x")[x].dir)
    wait_until(lambda: statuses(project).get(3) == "running")
    project.open_gate()
    project.finish(search)
    assert statuses(project) == {2: "completed", 3: "completed"}
    assert project.best.flags["x"] == 2


def test_prev_trials(project):
    project.define("curve.py", {"x": [1, 2], "steps": 1}, raytune={})
    project.guild("run op")
    options = "-Fo searcher=hyperopt -Fo prev-trials=sourcecode -Fo require=x_seen>1"
    console = project.guild(f"run op x=[1:4] -m 2 {options}")
    assert "learns from 2 earlier results" in console
    assert "the best of them: loss=3.000 x_seen=2.000  x=2\n" in console
    assert sorted(project.by("x")) == [3, 4]


def test_a_trials_line_says_that_it_misses_a_requirement(project):
    project.define("curve.py", {"x": [1, 2], "steps": 1}, raytune={})
    lines = project.guild("run op -Fo require=x_seen>1").splitlines()
    (missed,) = (line for line in lines if line.endswith("missed a requirement"))
    assert " x=1 " in missed


@pytest.mark.parametrize("name", ["format-1", "format-1-with-later-fields"])
def test_a_search_that_an_earlier_release_stored_opens_and_resumes(project, name):
    shutil.unpack_archive(REPOSITORY / f"tests/fixtures/{name}.tar.gz", project.home)
    assert statuses(project) == {0: "completed", 1: "terminated", 2: "terminated"}
    project.open_gate()
    console = project.guild(f"run --restart {project.search.id}")
    assert console.count("goes on from its checkpoint at step 2") == 2
    stored = project.search.json(".guild/raytune/search.json")
    assert (stored["format"], stored["rank_by"]) == (2, "last")
    assert_whole(project)
    assert project.best.flags["x"] == 0


def test_secrets_reach_trials_and_are_stored_nowhere(tmp_path):
    project = Project(tmp_path / ("søk " + "long" * 30))
    project.temp = project.gates / ("temp" * 30)
    project.temp.mkdir()
    secrets = {
        "WANDB_API_KEY": "w4ndb-0123456789",
        "DB_PASSWORD": "hunter2-hunter2",
        "DATABASE": "postgres://me:pa55w0rd@localhost/db",
    }
    project.write(
        "leaky.py",
        """
        import hashlib, os
        names = ["WANDB_API_KEY", "DB_PASSWORD", "DATABASE", "LICENCE", "HF_TOKEN"]
        print(*(os.environ[name] for name in names))
        print(hashlib.md5(" ".join(os.environ[name] for name in names).encode()).hexdigest())
        print("loss: 1")
        """,
    )
    project.write(
        "guild.yml",
        """
        op:
          exec: python leaky.py
          flags: {ü x: ["å b", c]}
          env: {LICENCE: lic-8a7b6c5d, HF_TOKEN: hf_AbCdEf123456}
          env-secrets: [LICENCE]
          raytune: {publish: report}
        """,
    )
    try:
        env = secrets | {"TMPDIR": str(project.temp)}
        project.guild("run op -m 1", env)
        project.guild(f"run --restart {project.search.id} -m 2", env)
    finally:
        project.close()
    values = [*secrets.values(), "lic-8a7b6c5d", "hf_AbCdEf123456"]
    digest = subprocess.check_output(["md5sum"], input=" ".join(values), text=True).split()[0]
    assert [digest in trial.output for trial in project.trials] == [True, True]
    files = [
        p for top in (project.home, project.dir / "report") for p in top.rglob("*") if p.is_file()
    ]
    assert not [
        (p, v) for p in files for v in [*values, "pa55w0rd"] if v.encode() in p.read_bytes()
    ]


@pytest.mark.skipif(not can_unshare("--mount"), reason="it needs a small file system of its own")
def test_a_full_disk(project):
    project.write(
        "guild.yml",
        """
        op:
          exec: sh -c 'echo loss ${x}; test ${x} = 1 || yes | head -c 9000000'
          flags: {x: [1, 2]}
          raytune: {max-concurrent: 1}
        """,
    )
    script = (
        'mount -t tmpfs -o size=4m none "$GUILD_HOME"; guild run -y op; echo "exit $?"; '
        'cp -a "$GUILD_HOME" copy'
    )
    console = project.finish(
        project.spawn(["unshare", "--map-root-user", "--mount", "sh", "-c", script])
    )
    assert "the disk is full" in console
    assert "exit 0" not in console
    assert "Traceback" not in console
    project.home = project.dir / "copy"
    assert project.best.values() == [1]
    project.assert_nothing_left()


@pytest.mark.skipif(not can_unshare("--mount"), reason="it needs a read-only file system")
def test_an_unwritable_guild_home(project):
    project.write("train.py", "x = 1")
    script = 'mount -t tmpfs -o ro none "$GUILD_HOME"; guild run -y train.py x=[1,2] -o raytune'
    process = project.spawn(["unshare", "--map-root-user", "--mount", "sh", "-c", script])
    assert project.finish(process, fails=True).startswith("guild: cannot write runs into")


def test_a_ray_that_does_not_start(project):
    project.define("curve.py", {"x": [1, 2]}, raytune={})
    message = project.refused("run op", {"RAY_OVERRIDE_RESOURCES": "not json"})
    assert "Ray did not start" in message
    project.assert_nothing_left()
