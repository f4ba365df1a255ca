"""The winner is the best model that the script delivers, and all views of the search agree."""

import csv
import json
import re
import sys

import pytest
import yaml

LOAD = """
import json, guild_raytune
best = guild_raytune.load().best
print(json.dumps([best.id, best.value, best.checkpoint and str(best.checkpoint)]))
"""


def python(project, *args):
    return project.finish(project.spawn([sys.executable, *args])).splitlines()[-1]


def compared(project, output):
    """The rows that the summary's own command gives."""
    command = re.search(r"compare: +guild (.*)", output)[1]
    rows = project.guild(f"{command} --csv -").splitlines()
    return list(csv.DictReader(row for row in rows if "," in row))


def define(project, script, **flags):
    project.write("train.py", script)
    project.write("guild.yml", yaml.safe_dump({"op": {"exec": "python train.py", "flags": flags}}))


@pytest.mark.parametrize(
    ("library", "objective"),
    [
        ("lightning", "val_loss"),
        ("huggingface", "eval_loss"),
        ("keras", "val/loss"),
        ("lightgbm", "l2"),
    ],
)
def test_the_winners_model_has_the_winners_value(project, library, objective):
    project.define("delivers.py", {"lr": 0.1, "library": library})
    output = project.guild(f"run op lr=[0.15,0.5] -o raytune --minimize {objective}")
    winner, value, checkpoint = json.loads(python(project, "-c", LOAD))
    assert (project.best.id, project.best.flags["lr"]) == (winner, 0.5)
    assert value == pytest.approx(0.01, abs=1e-5)
    model = checkpoint or project.best.dir / "model.txt"
    assert float(python(project, "delivers.py", library, model)) == pytest.approx(value, abs=1e-6)
    first = compared(project, output)[0]
    assert (first["run"], float(first["ranked_value"])) == (
        winner[:8],
        pytest.approx(value, abs=1e-5),
    )
    if checkpoint:
        latest = re.sub(r"step-\d+", "latest", checkpoint)
        assert float(python(project, "delivers.py", library, latest)) == pytest.approx(
            value, abs=1e-6
        )


OVERFITS = """
    import os, pathlib, guild_raytune
    x = int(os.environ["FLAG_X"])
    with open(os.environ["GATES"] + "/trained", "a") as trained:
        trained.write("x")
    for epoch, value in enumerate([[0.6, 0.2, 0.5], [0.6, 0.5, 0.4]][x]):
        print(f"epoch {epoch} val_loss: {value} val_acc: {0.9 - x / 10 + epoch / 100}", flush=True)
        pathlib.Path("model").write_text(str(value))
        guild_raytune.report({}, checkpoint="model")
"""


def test_a_script_that_settles_nothing_gets_both_winners_and_is_ranked_again_untrained(project):
    define(project, OVERFITS, x=0)
    output = project.guild("run op x=[0,1] -o raytune --minimize val_loss")
    assert project.best.flags["x"] == 1
    command = re.search(r"wins instead, with 0.200  x=0.*: guild (.*)", output)[1]
    project.guild(command)
    _, value, checkpoint = json.loads(python(project, "-c", LOAD))
    assert (project.best.flags["x"], value, (project.dir / checkpoint).read_text()) == (
        0,
        0.2,
        "0.2",
    )

    restart = f"run --restart {project.search.short_id}"
    assert "val_acc" in project.refused(f"{restart} --maximize val_acx")
    output = project.guild(f"{restart} --maximize val_acc")
    assert project.best.exact("val_acc") == pytest.approx([0.9, 0.91, 0.92])
    assert compared(project, output)[0]["run"] == project.best.short_id
    assert (project.gates / "trained").read_text() == "xx"


def test_a_name_that_fits_two_series_stops_the_search_and_a_restart_keeps_its_trials(project):
    script = """
        import os
        with open(os.environ["GATES"] + "/trained", "a") as trained:
            trained.write("x")
        for epoch in (1, 2):
            print(f"epoch {epoch} | Train: loss 0.1 | Val: loss {os.environ['FLAG_X']}.{3 - epoch}")
    """
    define(project, script, x=0)
    output = project.refused("run op x=[2,1] -o raytune --minimize loss -Fo max-concurrent=1")
    assert "could mean train/loss or val/loss" in output
    project.guild(re.search("so far: guild (.*)NAME", output)[1] + "val/loss")
    assert [trial.exact("val/loss") for trial in project.trials] == [[2.2, 2.1], [1.2, 1.1]]
    assert (project.best.flags["x"], (project.gates / "trained").read_text()) == (1, "xx")


def test_slips_are_caught_at_the_start(project):
    define(project, "print('loss: 0.1 val_loss: 0.5')", x=0)
    search = "run op x=[0,1] -o raytune"
    assert "Use --minimize val_loss" in project.refused(f"{search} --maximize val_loss")
    assert not project.runs
    assert "also gives val_loss" in project.refused(f"{search} --minimize loss")
    assert "Warning: 'loss' seems" in project.guild(
        f"run --restart {project.search.short_id} -Fo rank-by=last"
    )


TELLS = """
    import os
    how, curve = os.environ["FLAG_HOW"], [0.6, 0.2, 0.5]
    os.environ["WANDB_MODE"] = "offline"
    if how in ("define", "summary"):
        import wandb
        run = wandb.init()
        if how == "define":
            run.define_metric("val_*", summary="min")
        for value in curve:
            run.log({"val_loss": value})
        if how == "summary":
            run.summary["val_loss"] = 0.2
        run.finish()
    elif how == "hydra":
        import hydra
        hydra.main(version_base=None)(lambda config: 0.2)()
    elif how == "mlflow":
        import mlflow
        with mlflow.start_run() as run:
            for step, value in enumerate([0.6, 0.5, 0.2]):
                mlflow.log_metric("val_loss", value, step=step)
            model = mlflow.initialize_logged_model().model_id
            again = mlflow.entities.Metric("val_loss", 0.6, 0, 0, model_id=model)
            mlflow.MlflowClient().log_batch(run.info.run_id, [again, again])
    elif how == "folds":
        os.environ["KERAS_BACKEND"] = "torch"
        import keras, numpy as np
        layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
        model, x = keras.Sequential([keras.Input((1,)), layer]), np.ones((1, 1), "float32")
        model.compile(keras.optimizers.SGD(0.1), "mae")
        for target in (0.3, 0.5):
            model.set_weights([np.zeros((1, 1))])
            for _stage in range(2):
                model.fit(x, 50 * x, validation_data=(x, target * x), verbose=0)
    elif how == "xgboost":
        import numpy as np, xgboost
        x = np.repeat([[0.0], [1.0]], 50, axis=0)
        held_out = xgboost.DMatrix(x, 4 * x[:, 0] - 2 + np.tile([-0.2, 0.2], 50))
        params = {"eta": 0.5, "lambda": 0, "base_score": 0}
        metric = lambda scores, data: ("loss", np.sqrt(np.mean((scores - data.get_label()) ** 2)))
        options = dict(evals=[(held_out, "val")], custom_metric=metric, early_stopping_rounds=3)
        xgboost.train(params, xgboost.DMatrix(x, 8 * x[:, 0] - 4), 50, **options)
"""


def test_each_way_in_which_a_script_tells_its_value(project):
    rules = {"define": "kept", "summary": "closing", "hydra": "closing", "mlflow": "last"}
    rules |= {"folds": "folds", "xgboost": "closing"}
    define(project, TELLS, how="")
    env = {"MLFLOW_ALLOW_FILE_STORE": "true"}
    project.guild(f"run op how=[{','.join(rules)}] -o raytune --minimize val_loss", env)
    for how, trial in project.by("how").items():
        values = trial.data["values"]
        assert next(iter(set(values["evidence"]) & {rules[how]}), "last") == rules[how], (
            trial.output
        )
        assert values["by_rule"][rules[how]] == pytest.approx(0.2, abs=1e-5), trial.output


def test_ranks_that_print_the_same_step_count_once(project):
    script = """
        import os
        for epoch in range(3):
            value = f"{3 - epoch}.{2 + 2 * int(os.environ['RANK'])}"
            os.write(1, f"epoch {epoch} val_loss: {value}\\n".encode())
    """
    project.write("train.py", script)
    ranks = "RANK=0 python train.py & RANK=1 python train.py; wait"
    operation = {"exec": f"sh -c '{ranks}'", "env": {"LOCAL_WORLD_SIZE": 2}, "flags": {"x": 0}}
    project.write("guild.yml", yaml.safe_dump({"op": operation}))
    project.guild("run op x=[0] -o raytune --minimize val_loss")
    assert project.best.exact("val_loss") == pytest.approx([3.3, 2.3, 1.3])


CURVES = """
import operator, os, pathlib
curve = {"1": [9, 5, 6, 2, 4, 4.5], "2": [9, 5, 6, 3, 3.5, 3.2]}[os.environ["FLAG_X"]]
save, best, wait = pathlib.Path("model.txt").write_text, 99, 0
for epoch, loss in enumerate(curve):
"""
SAVES_BEFORE_IT_PRINTS = """
    if operator.lt(loss, best):
        best = loss
        save(str(loss))
    print(f"epoch {epoch} val_loss {loss}")
"""
STOPS_EARLY_AND_SAVES_ITS_LAST = """
    print(f"epoch {epoch} val_loss {loss}")
    if loss < best:
        best, wait = loss, 0
    elif (wait := wait + 1) == 2:
        print("Early stopping")
        break
save(str(loss))
"""


@pytest.mark.parametrize(
    ("loop", "x", "value"),
    [(SAVES_BEFORE_IT_PRINTS, 1, 2), (STOPS_EARLY_AND_SAVES_ITS_LAST, 2, 3.2)],
    ids=["best", "last"],
)
def test_a_trial_ranks_by_the_model_that_it_has_written(project, loop, x, value):
    define(project, CURVES + loop, x=1)
    project.guild("run op x=[1,2] -o raytune --minimize val_loss")
    assert (project.best.flags["x"], json.loads(python(project, "-c", LOAD))[1]) == (x, value)
    assert (project.best.dir / "model.txt").read_text() == str(value)


def test_a_last_model_is_known_by_the_function_that_saves_it_whatever_its_name(project):
    saving = "def save(text):\n    with open('w.json', 'w') as file:\n        file.write(text)\n"
    define(project, saving + CURVES.replace("save,", "_,") + STOPS_EARLY_AND_SAVES_ITS_LAST, x=1)
    project.guild("run op x=[1,2] -o raytune --minimize val_loss")
    assert (project.best.flags["x"], (project.best.dir / "w.json").read_text()) == (2, "3.2")


def test_the_weights_in_a_file_outweigh_what_the_script_says(project):
    expected = {"with a copy": 2, "after a warm-up": 3, "without a copy": 5, "the later one": 6}
    project.define("keeps_weights.py", {"way": list(expected)})
    output = project.guild("run op -o raytune --minimize val_loss")
    assert "since its best.pt has an earlier step's weights" in output
    check = """
import json, guild_raytune, torch
rows = guild_raytune.load().trials.itertuples()
weight = lambda row: torch.load(f"{row.dir}/best.pt")["model"]["weight"].item()
print(json.dumps({row.way: [row.value, weight(row)] for row in rows}))
"""
    found = json.loads(python(project, "-c", check))
    assert found == {way: [value, value] for way, value in expected.items()}
