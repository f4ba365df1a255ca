"""What trials share with their project and their environment, from wherever a search is started."""

import shutil
import sqlite3
import sys

import pytest

TRAIN = """
    import os, pathlib
    x = 1
    seen = [os.path.exists(name) for name in ("data/a.txt", "conf/data/b.json", "conf/c/data")]
    assert all(seen) and os.path.islink("data"), seen
    pathlib.Path("model.txt").write_text(f"model {x}")
    print("loss:", x)
"""
OPERATIONS = """
    train: {main: train, flags: {x: 1}, flags-dest: globals, raytune: {link: data}}
    evaluate:
      exec: cat model.txt
      requires: [{operation: train, name: model, select: model.txt}]
"""


class TestASearchFromAnotherFolder:
    @pytest.fixture(scope="class", autouse=True)
    def search(self, shared):
        for name in ("data/a.txt", "conf/data/b.json", "conf/c/data"):
            shared.write(name, "1")
        shared.write("train.py", TRAIN)
        shared.write("guild.yml", OPERATIONS)
        shared.write("rows.csv", "x\n2\n1\n3\nTotal\n")
        self.guild(shared, "run train @rows.csv -o raytune --minimize loss -Fo max-concurrent=1")

    def guild(self, shared, command):
        args = ["guild", "-C", "project", *command.split(), "-y"]
        return shared.finish(shared.spawn(args, cwd=shared.dir.parent))

    def test_a_link_takes_the_place_of_that_one_path(self, shared):
        assert [trial.values() for trial in shared.trials] == [[2], [1], [3]]
        assert (shared.best.dir / "data").readlink() == shared.dir / "data"

    def test_a_built_in_operation_gets_the_source(self, shared):
        self.guild(shared, "run raytune:command cmd=true --stage")
        assert (shared.runs[-1].dir / "train.py").exists()

    def test_a_dependency_takes_the_winner_unless_another_run_is_chosen_or_later(self, shared):
        assert self.guild(shared, "run evaluate").endswith("model 1")
        assert shared.runs[-1].flags["model"] == shared.best.id
        worst = shared.by("x")[3]
        assert self.guild(shared, f"run evaluate model={worst.short_id}").endswith("model 3")
        self.guild(shared, f"run --proto {worst.id} x=7")
        assert self.guild(shared, "run evaluate").endswith("model 7")
        self.guild(shared, f"mark {worst.id}")
        assert self.guild(shared, "run evaluate").endswith("model 3")


MLFLOW = """
    import os, pathlib, time
    import mlflow
    gates = pathlib.Path(os.environ["GATES"])
    (gates / f"at-{os.environ['FLAG_X']}").touch()
    while len(list(gates.glob("at-*"))) < 2:
        time.sleep(0.01)
    with mlflow.start_run(experiment_id=mlflow.create_experiment("mine")):
        mlflow.log_metric("loss", 1)
        mlflow.log_text("text", "note.txt")
"""


def test_concurrent_trials_share_the_default_mlflow_store_of_the_project(project):
    project.write("train.py", MLFLOW)
    project.write("guild.yml", "op: {exec: python train.py, flags: {x: [1, 2]}, raytune: {}}")
    project.guild("run op -Fo cpus-per-trial=0.5", {"DO_NOT_TRACK": "true"})
    database = sqlite3.connect(project.dir / "mlflow.db")
    runs = database.execute("select experiment_id, status from runs").fetchall()
    database.close()
    assert runs == [(1, "FINISHED")] * 2
    assert len(list(project.dir.glob("mlruns/1/*/artifacts/note.txt"))) == 2
    project.write("logs/1/meta.yaml", "name: a store under another name")
    (project.dir / "logs/.trash").mkdir()
    project.guild("run op x=1 --stage")
    for run in (*project.trials, project.runs[-1]):
        assert {path.name for path in run.dir.iterdir()} == {".guild", "guild.yml", "train.py"}


def test_trials_import_the_plugin_of_the_search_and_not_another_environments(project):
    """The old environment is one whose Guild and plugin cannot be imported."""
    old = project.gates / "old"
    for name in ("guild/__init__.py", "guild/op_main.py", "guild_raytune/__init__.py"):
        (old / name).parent.mkdir(parents=True, exist_ok=True)
        (old / name).write_text("raise ImportError('the old environment')")
    project.write("train.py", "import guild_raytune\nx = 1\nguild_raytune.report({'loss': x})")
    stage = "guild -C project run train.py x=[1,2] -o raytune --minimize loss --stage -y"
    project.finish(project.spawn(stage.split(), cwd=project.dir.parent))
    search, site = project.runs[0], next(p for p in sys.path if p.endswith("site-packages"))
    stored = search.dir / ".guild/proto/.guild/attrs/op"
    shutil.copytree(old / "guild_raytune", project.gates / "checkout/guild_raytune")
    assert site in stored.read_text()
    stored.write_text(stored.read_text().replace(site, f"{old}:{project.gates}/checkout"))
    project.guild(f"run --start {search.id}")
    assert [trial.values() for trial in project.trials] == [[1], [2]]
