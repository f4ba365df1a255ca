"""A script, an objective and a budget are enough, and the space can change afterwards."""

import json

import pytest

TRAIN = """
import argparse, math
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=1e-3)
parser.add_argument("--shift", type=float, default=1.0, help="Added to the loss")
parser.add_argument("--epochs", type=int, default=2)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()
for epoch in range(1, args.epochs + 1):
    print(f"epoch {epoch} val_loss: {math.log10(args.lr / 0.01) ** 2 + args.shift + 1 / epoch}")
"""
SEARCH = "run train.py -o raytune --minimize val_loss"


def test_ranges_are_proposed_and_a_restart_adds_a_flag(project):
    project.write("train.py", TRAIN)
    console = project.guild(f"{SEARCH} -Fo step-budget=24 --random-seed 1")
    assert "\n  lr='around[0.001]'\n" in console
    assert "with auto" in console
    first, count = project.trials[0], len(project.trials)
    assert first.flags == {"lr": 0.001, "shift": 1.0, "epochs": 2, "seed": 0}
    assert f"The script as it is ({first.id[:8]}) gave val_loss=2.500, so the winner is" in console
    assert 0.003 < project.best.flags["lr"] < 0.03

    project.write("train.py", TRAIN + "raise SystemExit(1)\n")
    restart = f"run --restart {project.search.id} -Fo step-budget=40"
    console = project.guild(f"{restart} shift=uniform[0:1]")
    assert "source has changed since the search began: train.py" in console
    assert project.best in project.trials[count:]
    assert 0 <= project.best.flags["shift"] < 1

    project.guild("run raytune:set lr=loguniform[0.5:1]")
    count, winner = len(project.trials), project.best
    project.guild(f"run --restart {project.search.id} -Fo step-budget=46")
    assert {trial.flags["lr"] >= 0.5 for trial in project.trials[count:]} == {True}
    assert project.best == winner


def test_with_nothing_clearly_worth_tuning_the_candidates_are_listed(project):
    project.write("train.py", TRAIN)
    console = project.guild(f"{SEARCH} lr=0.1 -Fo time-budget=1m", fails=True)
    assert console.endswith("command:\n  shift='around[1.0]'  Added to the loss\n")
    assert not project.runs


def test_the_config_file_that_a_flag_names_is_searched(project):
    project.write("big.yaml", "optim: {lr: 0.01, weight_decay: 0}")
    project.write(
        "train.py",
        "import argparse, yaml\n"
        "parser = argparse.ArgumentParser()\n"
        "parser.add_argument('--config', required=True)\n"
        "settings = yaml.safe_load(open(parser.parse_args().config))\n",
    )
    console = project.guild(f"{SEARCH} config=big.yaml -m 2 -Fo searcher=random --print-cmd")
    flags = "optim.lr='around[0.01]' optim.weight_decay='around[0]'"
    assert f"{flags} -Fo pass-as=config:big.yaml" in console
    assert console.count("--config big.yaml") == 2
    assert "Warning" not in console


def test_the_first_trial_gets_what_the_plain_command_gets(project):
    script = """
        import argparse
        def word(text):
            return text.lower() in ("true", "yes")
        parser = argparse.ArgumentParser()
        parser.add_argument("--lr", type=float, default=0.1)
        parser.add_argument("--augment", type=word, default=True)
        parser.add_argument("--flip", type=word, default=False)
        parser.add_argument("--exact", type=eval, default=False)
        parser.add_argument("--epochs", default=5)
        parser.add_argument("--share", type=lambda text: float(text) / 100, default=0.5)
        parser.add_argument("--milestones", type=list, default=[10, 20])
        print(parser.parse_args())
    """
    project.write("train.py", script)
    console = project.guild(f"{SEARCH} flip=yes exact=yes -m 2 -Fo searcher=random --print-cmd")
    assert " train --exact True --flip true --lr 0.1\n" in console


def test_a_class_and_a_notebook_get_proposals(project):
    project.write("train.py", "class CFG:\n    seed = 1\n    lr = 0.05\nprint(CFG.lr)")
    assert "\n  CFG.lr='around[0.05]'\n" in project.guild(f"{SEARCH} -m 2 --stage")
    cell = {"cell_type": "code", "source": "eta = 0.1\nparams = {'max_depth': 4}", "metadata": {}}
    project.write("train.ipynb", json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4}))
    console = project.guild("run train.ipynb -o raytune --minimize rmse -m 2 --stage")
    assert "\n  eta='around[0.1]' params.max_depth='around[4]'\n" in console


def test_around_keeps_to_the_limits_of_guild_yml(project):
    project.write("train.py", TRAIN)
    project.write("guild.yml", "train: {flags: {lr: {default: 0.001, min: 0.0005, max: 0.002}}}")
    console = project.guild("run train -o raytune --minimize val_loss -m 5 --stage")
    assert "lr='around[0.001:0.0005:0.002]'" in console


PARSER = """
import argparse, dataclasses, json
parser = argparse.ArgumentParser()
"""
OPTIONS = """
parser.add_argument("--params", default="params.json")
parser.add_argument("--lr", type=float, default=0.001)
parser.add_argument("--dropout", type=float, default=0.1)
args, _ = parser.parse_known_args()
"""
WITH_FILE = "lr='around[0.02]' dropout='around[0.1]' -Fo pass-as=config:params.json"
LAYOUTS = {
    "set_defaults": (
        f"{PARSER}{OPTIONS}parser.set_defaults(**json.load(open(args.params)))",
        WITH_FILE,
    ),
    "dataclass": (
        f"{PARSER}@dataclasses.dataclass\nclass Config:\n    lr: float = 0.01\n"
        "for each in dataclasses.fields(Config):\n"
        "    parser.add_argument('--' + each.name, type=each.type, default=each.default)\n"
        "parser.parse_args()",
        "lr='around[0.01]'",
    ),
    "module": ("from config import Config", "Config.lr='around[0.3]' -Fo pass-as=config:config.py"),
    "main block": ("if __name__ == '__main__':\n    lr = 0.01", "lr='around[0.01]'"),
    "estimator": ("model = XGBClassifier(max_depth=6, seed=1)", "model.max_depth='around[6]'"),
    "bounds": (
        "import click\n@click.command()\n"
        "@click.option('--dropout', type=click.FloatRange(0, 0.2), default=0.1)\n"
        "def main(dropout): pass\nmain()",
        "dropout='around[0.1:0:0.2]'",
    ),
}


@pytest.mark.parametrize(("script", "proposal"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_proposal_sets_the_values_where_the_script_takes_them(project, script, proposal):
    project.write("params.json", '{"lr": 0.02}')
    project.write("config.py", "class Config:\n    lr = 0.3")
    project.write("train.py", script)
    assert f"\n  {proposal}\n" in project.guild(f"{SEARCH} -m 2 --stage")


def test_a_config_file_that_overwrites_an_option_is_searched_beside_the_other_options(project):
    overwrites = "for key, value in json.load(open(args.params)).items():\n"
    overwrites += "    setattr(args, key, value)\nprint('val_loss:', args.lr + args.dropout)"
    project.write("train.py", PARSER + OPTIONS + overwrites)
    project.write("params.json", '{"lr": 0.02}')
    console = project.guild(f"{SEARCH} -m 3")
    assert f"\n  {WITH_FILE}\n" in console
    assert "script as it is" in console
    for trial in project.trials:
        assert trial.exact("val_loss") == [trial.flags["lr"] + trial.flags["dropout"]]
