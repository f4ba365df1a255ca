"""Ray Tune code that people already have."""

import json
import os
import re
import shutil
import signal
import sys

import pytest
from harness import LOOPBACK_ONLY, REPOSITORY, can_unshare, wait_until

MASK = sorted(os.sched_getaffinity(0))
CURVE = [(step, pytest.approx(1 + 1 / step)) for step in (1, 2, 3, 4)]


def function_trials(project):
    return {trial.flags["opt.x"]: trial for trial in project.trials if "opt.x" in trial.flags}


class TestAScriptsOwnTuner:
    @pytest.fixture(scope="class")
    def console(self, shared):
        return shared.add("own_tuner.py", "flags.py").guild(
            "run own_tuner.py", {"OMP_PROC_BIND": "true"}
        )

    def test_statuses_and_winners(self, shared, console):
        trials = function_trials(shared)
        assert {x: (t.status, t.get("pruned")) for x, t in trials.items()} == {
            1: ("completed", False),
            2: ("completed", True),
            3: ("error", False),
        }
        winners = [trial.flags for trial in shared.trials if "best" in trial.tags]
        assert winners == [trials[1].flags, {"gain": 20}]

    def test_flags_are_readable(self, shared, console):
        assert function_trials(shared)[1].flags == {
            "opt.x": 1,
            "opt.kind": "Adam",
            "frame": "DataFrame(3x2)",
            "rate": 0.5,
            "thing": "Mine",
        }

    def test_a_retry_leaves_one_value_a_step_and_the_mask_is_kept(self, shared, console):
        retried = function_trials(shared)[1]
        assert retried.scalars == {
            "val/loss": CURVE,
            "cpus": [(n, len(MASK)) for n in (1, 2, 3, 4)],
        }
        assert "a passing fault" in retried.output
        assert [p.read_text() for p in retried.dir.glob("raytune-checkpoints/latest/*/step")] == [
            "2"
        ]

    def test_each_has_its_own_output_on_reused_actors(self, shared, console):
        for x, trial in function_trials(shared).items():
            said = {line for line in trial.output.splitlines() if " says x=" in line}
            assert said == {f"python says x={x}", f"a child says x={x}"}
        assert "ValueError: three is bad" in function_trials(shared)[3].output
        assert [t.output.count(f"stepping with {t.flags['gain']}") for t in shared.trials[3:]] == [
            2,
            2,
        ]

    def test_the_script_keeps_its_console_callbacks_and_loggers(self, shared, console):
        assert "my callback saw 3" in console
        assert "python says x=1" in console
        assert list(shared.search.dir.glob("ray_results/first/*/*tfevents*"))
        assert shared.search.all_scalars == {}
        assert not (shared.user_home / "ray_results").exists()
        shared.assert_nothing_left()

    def test_proto_says_why_it_cannot(self, shared, console):
        assert "cannot run alone" in shared.refused(f"run --proto {shared.trials[0].id}")

    def test_its_files_import_as_the_same_trials(self, shared, console, project):
        source = shutil.copytree(shared.search.dir / "ray_results", project.dir / "results")
        before = {path: path.stat().st_mtime_ns for path in source.rglob("*")}
        output = project.guild("run raytune:import path=results")
        assert "with 3 new and 0 updated of 3 trials; minimizing val/loss" in output
        assert "with 2 new and 0 updated of 2 trials; maximizing score" in output
        imported = {run.flags["opt.x"]: run for run in project.runs if "opt.x" in run.flags}
        assert imported[1].scalars["val/loss"] == CURVE
        assert imported[1].flags["opt.kind"] == "Adam"
        assert [(t.status, t.tags[1:2]) for _, t in sorted(imported.items())] == [
            ("completed", ["best"]),
            ("completed", ["pruned"]),
            ("error", []),
        ]
        count = len(project.runs)
        assert {path: path.stat().st_mtime_ns for path in source.rglob("*")} == before
        (source / "first").rename(source / "renamed")
        assert project.guild("run raytune:import path=results").count("0 new and 0 updated") == 2
        assert len(project.runs) == count + 1


RESTORED = """
    import os, pathlib, tempfile
    import ray
    from ray import tune
    from flags import wait_for

    def train(config):
        checkpoint = tune.get_checkpoint()
        done = int(pathlib.Path(checkpoint.path, "step").read_text()) if checkpoint else 0
        for step in range(done + 1, 5):
            if step == 3 and config["x"] == 1:
                wait_for()
            with tempfile.TemporaryDirectory() as folder:
                pathlib.Path(folder, "step").write_text(str(step))
                saved = tune.Checkpoint.from_directory(folder)
                tune.report({"loss": config["x"] + 1 / step}, checkpoint=saved)

    ray.init(log_to_driver=False)
    storage = os.environ["GATES"]
    if tune.Tuner.can_restore(f"{storage}/kept"):
        tuner = tune.Tuner.restore(f"{storage}/kept", train)
    else:
        tuner = tune.Tuner(
            train,
            param_space={"x": tune.grid_search([2, 1])},
            tune_config=tune.TuneConfig(
                metric="loss", mode="min", max_concurrent_trials=1, reuse_actors=True
            ),
            run_config=tune.RunConfig(name="kept", storage_path=storage),
        )
    tuner.fit()
"""


def test_ctrl_c_and_restore(project):
    project.add("flags.py").write("tuner.py", RESTORED)
    project.write("guild.yml", "op: {exec: python tuner.py}")
    search = project.start("run op")
    wait_until(
        lambda: [t for t in project.trials[1:] if t.data["checkpoints"] and len(t.values()) == 2]
    )
    os.killpg(search.pid, signal.SIGINT)
    project.finish(search, fails=True)
    assert [run.status for run in project.runs] == ["terminated", "completed", "terminated"]
    project.assert_nothing_left()

    project.open_gate()
    project.guild("run op")
    assert sorted(project.by("x")) == [1, 2]
    assert project.best.scalars["loss"] == CURVE


RESIZED = """
    import pathlib, tempfile
    from ray import tune
    from ray.tune.schedulers import ResourceChangingScheduler
    from flags import wait_for

    def train(config):
        checkpoint = tune.get_checkpoint()
        done = int(pathlib.Path(checkpoint.path, "step").read_text()) if checkpoint else 0
        cpus = tune.get_context().get_trial_resources().head_cpus
        for step in range(done + 1, 5):
            with tempfile.TemporaryDirectory() as folder:
                pathlib.Path(folder, "step").write_text(str(step))
                saved = tune.Checkpoint.from_directory(folder)
                tune.report({"mean_loss": 1 + 1 / step, "cpus": cpus}, checkpoint=saved)
        wait_for()

    def grow(controller, trial, result, scheduler):
        return tune.PlacementGroupFactory([{"CPU": 1 if result["training_iteration"] > 1 else 0.5}])

    scheduler = ResourceChangingScheduler(resources_allocation_function=grow)
    tune.run(train, resources_per_trial={"cpu": 0.5}, scheduler=scheduler)
"""


def test_resizing_with_no_metric_named_and_then_guild_stop(project):
    project.add("flags.py").write("tuner.py", RESIZED)
    project.write("guild.yml", "op: {exec: python tuner.py}")
    search = project.start("run op")
    wait_until(lambda: [trial for trial in project.trials if len(trial.values("cpus")) == 4])
    project.guild(f"stop -y {project.search.id}")
    project.finish(search, fails=None)
    project.assert_nothing_left()
    (trial,) = project.trials
    assert (project.search.status, trial.status) == ("terminated", "terminated")
    assert (trial.scalars["mean_loss"], trial.values("cpus")) == (CURVE, [0.5, 0.5, 1, 1])
    assert [attempt["cpus"] for attempt in trial.data["attempts"]] == [0.5, 1]
    assert (trial.data["objective"], trial.data["steps"]) == ("mean_loss", 4)


@pytest.mark.parametrize(
    ("operation", "is_noticed"),
    [
        ("main: direct", True),
        ("main: direct, raytune: no", False),
        ("main: indirect", False),
        ("main: indirect, plugins: [raytune]", True),
        ("main: ray.tune.examples.tune_basic_example", True),
    ],
)
def test_which_operations_are_noticed(project, operation, is_noticed):
    project.write("direct.py", "from ray import tune")
    project.write("indirect.py", "import direct")
    project.write("guild.yml", f"op: {{{operation}, flags-import: no}}")
    assert ("operations.tuner" in project.guild("run op --print-cmd")) == is_noticed


def test_a_request_that_can_never_fit(project):
    project.write(
        "tuner.py",
        "from ray import tune\ntune.Tuner(tune.with_resources(lambda c: 1, {'gpu': 64})).fit()",
    )
    project.write("guild.yml", "op: {exec: python tuner.py}")
    assert "a trial asks for 64 GPU, but Ray has" in project.refused("run op")
    project.assert_nothing_left()


def test_rays_own_pbt_example(project):
    main = "ray.tune.examples.pbt_function --smoke-test"
    project.write("guild.yml", f"op: {{main: {main}, flags-import: no}}")
    project.guild("run op")
    assert len(project.trials) == 8
    for trial in project.trials:
        steps = [step for step, _ in trial.scalars["mean_accuracy"]]
        assert steps == sorted(set(steps))
        assert trial.status == "completed"
    assert any(len(trial.data["attempts"]) > 1 for trial in project.trials)


def test_guild_callback_under_plain_python(project):
    project.write(
        "driver.py",
        """
        from pathlib import Path
        import tempfile
        from guild_raytune.compat.ray import local_ray
        local_ray.stay_on_loopback()
        local_ray.skip_dashboard()
        local_ray.start_quickly(needs_runtime_envs=True)

        import ray
        from ray import tune
        from guild_raytune import GuildCallback
        from guild_raytune.tuner.live import LiveExperiment

        LiveExperiment.checkpoint = lambda *_: 1 / 0

        def train(config):
            print("mine is", config["x"])
            metrics = {"acc": config["x"], "cost": config["x"]}
            tune.report(metrics, checkpoint=tune.Checkpoint(tempfile.mkdtemp()))

        ray.init(address="local", num_cpus=2, resources={"TPU": 0})
        space, callbacks = {"x": tune.grid_search([1, 2])}, [GuildCallback(metric="acc")]
        tune.run(train, name="mine", config=space, metric="cost", mode="min", callbacks=callbacks)
        """,
    )
    output = project.finish(project.spawn([sys.executable, "driver.py"]))
    assert output.count("could not record this (ZeroDivisionError") == 1
    assert project.best.flags == {"x": 2}
    assert "mine is 2" in project.best.output
    assert [run.status for run in project.runs] == ["completed"] * 3


def test_trainables_as_commands(project):
    project.add("flags.py").write(
        "mine.py",
        """
        from flags import first_time
        from ray import tune

        def function(config):
            for step in (1, 2, 3, 4):
                yield {"val": {"loss": config["opt"]["x"] + 1 / step}}

        def lightning(config):
            import os, pytorch_lightning as pl
            from ray.tune.integration.pytorch_lightning import TuneReportCheckpointCallback

            class Model(pl.LightningModule):
                def training_step(self, batch):
                    if self.current_epoch == 2 and first_time("lightning failed"):
                        raise RuntimeError("a passing fault")
                    loss = 1 + 1 / (self.current_epoch + 1)
                    self.log("val/loss", loss, on_epoch=True, on_step=False, batch_size=1)
                def configure_optimizers(self):
                    return None

            saved = tune.get_checkpoint()
            tunes = TuneReportCheckpointCallback(["val/loss"], on="train_epoch_end")
            pl.Trainer(max_epochs=9, logger=False, callbacks=[tunes]).fit(
                Model(), [0], ckpt_path=saved and os.path.join(saved.path, "checkpoint")
            )

        class Class(tune.Trainable):
            count = 0
            def step(self):
                self.count += 1
                if self.count == 3 and first_time("failed"):
                    raise RuntimeError("a passing fault")
                return {"val": {"loss": self.config["opt"]["x"] + 1 / self.count}}
            def save_checkpoint(self, folder):
                return {"count": self.count}
            def load_checkpoint(self, state):
                print("restored at", state["count"])
                self.count = state["count"]
        """,
    )
    project.guild(
        "run raytune:train trainable=[mine:function,mine:Class,mine:lightning] opt.x=1 "
        "--minimize val/loss -Fo max-steps=4 -Fo retries=1"
    )
    assert [trial.scalars for trial in project.trials] == [{"val/loss": CURVE}] * 3
    assert [a["step"] for a in project.trials[2].data["attempts"]] == [0, 2]
    by_class = project.by("trainable")["mine:Class"]
    assert "restored at 2" in by_class.output
    project.guild(f"run --proto {by_class.id}")
    assert project.runs[-1].scalars == {"val/loss": CURVE}
    assert not (project.user_home / "ray_results").exists()


@pytest.mark.skipif(not can_unshare("--net"), reason="DDP listens on every interface")
@pytest.mark.skipif(len(MASK) < 2, reason="it needs two CPUs")
def test_the_ray_train_example(project):
    project.dir = REPOSITORY
    (command,) = re.findall(
        "guild (run .*)", (REPOSITORY / "examples/ray_train/README.md").read_text()
    )
    project.guild(
        command,
        {"OMP_PROC_BIND": "true"},
        ["taskset", "-c", f"{MASK[0]},{MASK[1]}", *LOOPBACK_ONLY],
    )
    assert [trial.status for trial in project.trials] == ["completed"] * 2
    for trial in project.trials:
        for who in ("Train worker 0", "Train worker 1", "DataLoader worker"):
            assert f"{who} may use CPUs {MASK[:2]}" in trial.output
        assert set(trial.scalars) == {"val/loss"}
        assert trial.flags["frame"] == "DataFrame(640x12)"
    assert len(project.best.values("val/loss")) == 2
    project.assert_nothing_left()


def test_the_import_warns_of_a_better_trial_that_ended_sooner(project):
    for x, values in {1: [0.5, 0.6, 0.7], 2: [0.99]}.items():
        rows = (
            {
                "acc": acc,
                "training_iteration": step,
                "done": step == len(values),
                "config": {"x": x},
            }
            for step, acc in enumerate(values, 1)
        )
        project.write(f"results/t{x}/result.json", "".join(json.dumps(row) + "\n" for row in rows))
    console = project.guild("run raytune:import path=results")
    assert re.search(r"stopped sooner has a better value: \w{8}  acc=0.990  x=2", console)
