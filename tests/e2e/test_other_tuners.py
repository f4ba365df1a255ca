"""The commands of the page for people who come from W&B or Optuna, as they are written there."""

import json
import re

import optuna
import pytest
from harness import REPOSITORY

PAGE = (REPOSITORY / "docs/coming-from-wandb-and-optuna.md").read_text()
QUIET = {"WANDB_ERROR_REPORTING": "false", "WANDB_BASE_URL": "http://127.0.0.1:9"}
INSISTS_ON_A_LOGIN = """
import os, wandb
wandb.login()
mode = os.getenv("WANDB_MODE", "online")
"""
SHOWS_WHAT_IT_GOT = """
import json, os, sys
run.config.update({"lr": 5}, allow_val_change=True)
seen = {"args": sys.argv[1:], "config": dict(run.config), "project": os.getenv("WANDB_PROJECT")}
json.dump(seen, open("seen.json", "w"))
"""


def block(language, word):
    blocks = re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)
    return next(each for each in blocks if word in each)


def run_as_written(project, word, env):
    return project.finish(project.spawn(["bash", "-ec", block("sh", word)], QUIET | env))


@pytest.fixture
def project(project):
    project.write("train.py", block("python", "wandb.init") + SHOWS_WHAT_IT_GOT)
    return project


def test_a_sweep_runs_with_no_login(project):
    sweep = project.write("sweep.yaml", block("yaml", "program") + "name: mine\nproject: cats\n")
    script = (project.dir / "train.py").read_text().replace("init(", "init(mode=mode, ")
    project.write("train.py", INSISTS_ON_A_LOGIN + script)
    console = run_as_written(project, "raytune:sweep", {})
    assert console.count("wandb has no login here") == 1
    assert project.search.get("label") == "mine"
    assert len(project.trials) == 2
    for trial in project.trials:
        lr = trial.flags["lr"]
        assert trial.json("seen.json") == {
            "args": [f"--lr={lr}", "--optimizer={'decay': 0.2}"],
            "config": {"lr": lr, "optimizer": {"name": "sgd", "decay": 0.2}},
            "project": "cats",
        }
        assert trial.exact("val_loss") == [lr + 0.2]
        assert list(trial.dir.glob("wandb/offline-*/*.wandb"))

    sweep.unlink()
    project.finish(project.spawn(["sh", "model/train.sh"], QUIET | {"WANDB_MODE": "disabled"}))
    exported = json.loads((project.dir / "model/source/seen.json").read_text())
    assert (exported["args"], exported["project"]) == (
        project.best.json("seen.json")["args"],
        "cats",
    )
    shown = project.guild(f"run --proto {project.search.id} lr=[7,8] --print-trials")
    assert re.search(r" 8 +0\.2", shown)


def test_flags_reach_the_config_of_a_disabled_run(project):
    project.write("config-defaults.yaml", "lr: {value: 0.01}")
    run_as_written(project, "run train.py", {"WANDB_MODE": "disabled"})
    assert {lr: trial.json("seen.json")["config"] for lr, trial in project.by("lr").items()} == {
        lr: {"lr": lr, "optimizer": {"name": "sgd", "decay": 0}} for lr in (0.001, 0.1)
    }
    assert project.best.exact("val_loss") == [0.001]


def test_a_search_learns_from_an_imported_study(project):
    def objective(trial):
        return abs(trial.suggest_int("dim", 8, 128) - 24) + trial.suggest_int("heads", 2, 8)

    study = optuna.create_study(storage=f"sqlite:///{project.dir}/study.db")
    for dim, heads in ((128, 8), (25, 2), (24, 4), (90, 2), (50, 8), (70, 4)):
        study.enqueue_trial({"dim": dim, "heads": heads})
    study.optimize(objective, n_trials=6)
    run_as_written(project, "raytune:import", {})
    imported = project.search.short_id

    project.write("model.py", "dim = 64\nheads = 8\nprint('val_loss:', abs(dim - 24) + heads)")
    command = block("sh", "prev-trials")
    refused = project.refused(command.replace("\\\n", "")[6:].replace("1a2b3c4d", "1234e567"))
    assert "no search matches '1234e567'" in refused
    console = project.finish(project.spawn(["bash", "-c", command.replace("1a2b3c4d", imported)]))
    assert f"It learns from 6 results of search {imported}, by that one's objective" in console
    tried = [
        run.flags for run in project.runs if "val_loss" in run.scalars and run.flags.get("dim")
    ]
    assert len(tried) == 4
    assert all(flags["dim"] % flags["heads"] == 0 for flags in tried)
    assert {"dim": 24, "heads": 4} in tried
