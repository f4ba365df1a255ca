"""Reading a trial's objective, and searchers and schedulers that act on it."""

import os
import pty
import re

import pytest


def steps(project):
    return {x: len(trial.values()) for x, trial in project.by("x").items()}


def test_asha_prunes_at_its_rungs_and_has_no_cap(project):
    project.define("curve.py", {"x": [1.0, 2.0, 0.5], "steps": 500}, raytune={"minimize": "loss"})
    console = project.guild("run op -Fo scheduler=asha -Fo grace-period=4 -Fo max-concurrent=1")
    assert steps(project) == {1: 500, 2: 4, 0.5: 500}
    assert re.search(r"x=2\S* +pruned at step 4 +loss=2.250", console)
    assert (project.by("x")[2].status, project.best.flags["x"]) == ("completed", 0.5)
    assert "pruned" in project.by("x")[2].tags


def test_median_and_max_steps_when_maximizing(project):
    flags = {"x": [5.0, 6.0, 7.0, 1.0, 9.0], "steps": 50, "seconds": 0.03}
    project.define("curve.py", flags, raytune={"maximize": "loss", "scheduler": "median"})
    project.guild("run op -Fo max-concurrent=1 -Fo max-steps=4 -Fo grace-period=2 -Fo rank-by=best")
    assert steps(project) == {5: 4, 6: 4, 7: 4, 1: 2, 9: 4}
    assert [x for x, trial in project.by("x").items() if trial.get("pruned")] == [1]
    assert project.best.flags["x"] == 9


def test_a_pruned_script_gets_a_signal_and_then_loses_its_tree(project):
    project.write(
        "stubborn.py",
        """
        import os, signal, subprocess, time
        if os.environ["FLAG_X"] == "2.5":
            signal.signal(signal.SIGTERM, lambda *_: print("got the signal"))
            subprocess.Popen(["sleep", "1000"], start_new_session=True)
            time.sleep(2)  # an epoch that is long enough for pruning to save time
        print("epoch 1/2 loss:", os.environ["FLAG_X"])
        while os.environ["FLAG_X"] == "2.5":
            time.sleep(1)
        print("epoch 2/2 loss: 0")  # or else the other might only be saving its model
        """,
    )
    project.write("guild.yml", "op: {exec: python stubborn.py, flags: {x: [1, 2.5]}, raytune: {}}")
    project.guild("run op -Fo scheduler=asha -Fo max-concurrent=1")
    assert project.by("x")[2.5].output == "epoch 1/2 loss: 2.5\ngot the signal\n"
    assert project.by("x")[2.5].get("pruned")
    project.assert_nothing_left()


class TestAwkwardOutput:
    @pytest.fixture(scope="class")
    def terminal(self, shared):
        shared.add("flags.py").write(
            "noisy.py",
            r"""
            import os, sys
            from flags import wait_for
            from tqdm import tqdm
            wait_for()
            x = os.environ["FLAG_X"]
            for i in (bar := tqdm(range(3000), mininterval=0, miniters=1)):
                bar.set_postfix(loss=-i, refresh=False)
            sys.stdout.buffer.write(b"\xff\xfe \x1b[32mloss\x1b[0m: 0.5\r\n")
            print(f"val_loss: -9 | valid loss -9\n60/60 [======] - 1s - loss: {x[1:]} - acc: 1")
            """,
        )
        shared.write(
            "guild.yml", "op: {exec: python noisy.py, flags: {x: [_nan, _-inf, _1e+20, _7]}}"
        )
        ours, theirs = pty.openpty()
        search = shared.start(
            "run op -o raytune -m 4 -Fo searcher=optuna -Fo scheduler=asha -Fo grace-period=9 "
            "-Fo rank-by=last",
            stdout=theirs,
        )
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError, match="Input/output"):  # the terminal's end of file
            while True:
                shown += os.read(ours, 4096)
                if b" running" in shown:
                    shared.open_gate()
        assert search.wait() == 0, shown
        return shown.decode()

    def test_bars_leave_their_final_state(self, shared, terminal):
        lines = shared.best.output.splitlines()
        assert len(lines) == 4
        assert sum("3000/3000" in line for line in lines) == 1

    def test_values_that_are_not_finite_are_kept_and_never_win(self, shared, terminal):
        """The last line closes the training, as that of Keras's `evaluate` does."""
        values = {x: trial.data["values"] for x, trial in shared.by("x").items()}
        assert {x: v["diverged"] or v["by_rule"]["last"] for x, v in values.items()} == {
            "_nan": "loss = nan",
            "_-inf": "loss = -inf",
            "_1e+20": 1e20,
            "_7": 7,
        }
        assert shared.best.flags["x"] == "_7"
        assert "-inf" in shared.guild("compare -t")
        shared.guild("publish -y")

    def test_the_live_line_stays_out_of_the_record(self, shared, terminal):
        assert re.search(r"\r\x1b\[K\d/4 done, \d running", terminal)
        assert "running" not in shared.search.output


def test_a_search_without_its_objective_stops_and_suggests_one(project):
    project.define("curve.py", {"x": "[0:1000]"}, raytune={"max-concurrent": 1})
    message = project.refused("run op --minimize los")
    assert "3 trials ended without the objective 'los'. Did you mean 'loss'?" in message
    assert "The scalars seen were: loss, x_seen." in message
    assert "'output-scalars'.\nThe nearest line of output is:\n    | starting after" in message
    assert len(project.trials) == 3


def test_with_no_objective_the_trials_just_run(project):
    project.write("guild.yml", "op: {exec: 'echo ${x}', flags: {x: [a, b, c, d]}, raytune: {}}")
    assert "4 completed" in project.guild("run op")
    assert not [trial for trial in project.trials if "best" in trial.tags]


def test_factories(project):
    project.define("curve.py", {"x": "uniform[0.0:100.0]"}, raytune={"minimize": "loss"})
    project.write(
        "mine.py",
        """
        from ray.tune.schedulers import FIFOScheduler
        from ray.tune.search import Searcher

        class Halver(Searcher):
            value = 8
            def suggest(self, trial_id):
                return {"x": self.value}
            def on_trial_complete(self, trial_id, result=None, error=False):
                self.value = int(result["loss"]) // 2

        class Impatient(FIFOScheduler):
            def on_trial_result(self, controller, trial, result):
                return self.STOP if result["loss"] > 5 else self.CONTINUE
        """,
    )
    project.guild(
        "run op -m 3 -Fo searcher=mine:Halver -Fo scheduler=mine:Impatient -Fo max-concurrent=1"
    )
    assert steps(project) == {8: 1, 4: 3, 2: 3}


def test_a_loop_of_one_epoch_fits_is_pruned(project):
    script = """
        import os, keras, numpy as np
        x = np.linspace(0, 1, 8, dtype="float32")[:, None]
        layer = keras.layers.Dense(1, kernel_initializer="zeros")
        model = keras.Sequential([keras.Input([1]), layer])
        model.compile(keras.optimizers.SGD(float(os.environ["FLAG_LR"])), "mse")
        for _ in range(6 if float(os.environ["FLAG_LR"]) > 0.1 else 10**6):
            model.fit(x, 2 * x, validation_data=(x, 2 * x), verbose=0)
    """
    project.write("train.py", script)
    project.write("guild.yml", "op: {exec: python train.py, flags: {lr: 0.3}}")
    options = "-o raytune --minimize val_loss -Fo scheduler=asha -Fo max-concurrent=1"
    project.guild(f"run op lr=[0.3,0.0] {options}", {"KERAS_BACKEND": "torch"})
    assert [trial.data["state"] for trial in project.trials] == ["completed", "pruned"]
