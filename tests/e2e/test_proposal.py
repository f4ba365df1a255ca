"""A script, an objective and a budget are enough, and the space can change afterwards."""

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


def test_around_keeps_to_the_limits_of_guild_yml(project):
    project.write("train.py", TRAIN)
    project.write("guild.yml", "train: {flags: {lr: {default: 0.001, min: 0.0005, max: 0.002}}}")
    console = project.guild("run train -o raytune --minimize val_loss -m 5 --stage")
    assert "lr='around[0.001:0.0005:0.002]'" in console
