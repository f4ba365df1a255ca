"""Which flags go to `wandb.config`, in a search that has no sweep file."""

# ruff: noqa: F811
import pytest
from test_defaults import project  # noqa: F401

from guild_raytune.core.errors import UsageError
from guild_raytune.flags import choice, source_flags, unread_flags
from guild_raytune.flags.passing import Passing

PARSER = """
import argparse, wandb
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.1)
args = parser.parse_args()
"""
READS = "print(wandb.config.lr)"


def passing_of(project, files, operation, flags, earlier=()):
    definition = project.write(files).definition(operation)
    source_flags.declare(definition, flags)
    stored = Passing(is_command=definition.is_command)
    return choice.choose(definition, flags, dict(earlier), stored, None), definition


@pytest.mark.parametrize(
    ("script", "in_config", "as_argument"),
    [
        (f"import wandb\nwandb.init()\n{READS}", True, False),
        ("import wandb\nwith wandb.init() as w:\n  train(w.config)", True, False),
        ("import wandb as W\nc = W.init(config=dict(lr=1)).config", True, False),
        ("from x import WandbLogger\nc = WandbLogger().experiment.config", True, False),
        (f"{PARSER}wandb.init(config=dict(lr=0.5))\n{READS}", True, True),
        (f"{PARSER}args.lr *= 8\nwandb.init(config=args)\n{READS}", False, True),
        (f"{PARSER}wandb.init(config=dict(lr=args.lr * 8))\n{READS}", False, True),
        (f"{PARSER.replace('--lr', '--x')}wandb.init(config=dict(lr=1))\n{READS}", True, False),
        ("import wandb\nwandb.init(config=dict(lr=1))\nwandb.config.update(more)", False, True),
    ],
)
def test_a_flag_goes_where_the_script_takes_it(project, script, in_config, as_argument):
    flags = {"cmd": "python t.py", "lr": 2}
    passing, _ = passing_of(project, {"t.py": script}, "command", flags)
    assert passing.wandb_config(flags) == ({"lr": 2} if in_config else {})
    assert ("lr" in passing.passed(flags)) == as_argument


def test_a_script_behind_a_shell_script_gets_its_flags(project):
    files = {"run.sh": "python t.py", "t.py": f"import wandb\n{READS}"}
    flags = {"cmd": "bash run.sh", "lr": 2}
    assert passing_of(project, files, "command", flags)[0].wandb_config(flags) == {"lr": 2}


def test_only_names_that_the_script_knows_are_flags(project):
    files = {"t.py": f"import wandb\n{READS}", "config-defaults.yaml": "opt: {value: {wd: 0}}"}
    flags = {"lr": 1, "lrr": 2, "opt.wd": 3}
    passing, definition = passing_of(project, files, "t.py", flags)
    assert definition.defaults.keys() == {"lr", "opt.wd"}
    assert passing.wandb_config({"opt.wd": 3}) == {"opt": {"wd": 3}}


def test_an_earlier_run_keeps_its_way(project):
    earlier = {"cmd": "python t.py", "lr": 2}
    files = {"t.py": f"{PARSER}wandb.init(config=dict(lr=0.5))\n{READS}"}
    assert not passing_of(project, files, "command", earlier, earlier)[0].wandb


@pytest.mark.parametrize(("dest", "config"), [("", {"lr": 2}), ("flags-dest: global:own", {})])
def test_the_flags_of_a_guild_file_arrive_unless_it_names_another_way(project, dest, config):
    files = {
        "t.py": f"import wandb\n{READS}",
        "guild.yml": f"op: {{main: t, flags: {{lr: 2}}, {dest}}}",
    }
    assert passing_of(project, files, "op", {})[0].wandb_config({"lr": 2}) == config


def test_a_nested_setting_that_the_script_loads_itself(project):
    script = "import wandb\nrun = wandb.init(config=load())\nprint(run.config['train']['lr'])"
    passing, definition = passing_of(project, {"t.py": script}, "t.py", {"train.lr": 2})
    assert "train.lr" in definition.defaults
    assert passing.wandb_config({"train.lr": 2}) == {"train": {"lr": 2}}


def unread(project, script, flags):
    passing, definition = passing_of(project, {"t.py": script}, "t.py", flags)
    return list(unread_flags.check(definition, passing, flags))


@pytest.mark.parametrize("script", [f"import wandb\n{READS}", "lr = 1\nlog({'rate': lr})"])
def test_a_searched_flag_that_nothing_reads_is_refused(project, script):
    with pytest.raises(UsageError, match=r"rate is set .* never"):
        unread(project, script, {"rate": [0.1, 0.2]})
    assert not unread(project, script, {"lr": [0.1, 0.2], "i": [1, 2, 3], "seed": [7, 42]})


def test_a_library_may_read_it(project):
    (warning,) = unread(project, "import wandb\nForest(**wandb.config)", {"depth": [3, 9]})
    assert "unless a library reads it" in warning


def test_a_positional_argument_is_refused_with_a_command_that_takes_it(project, monkeypatch):
    monkeypatch.setattr("guild.plugins.python_script._argparse_flags_data", lambda *_: {})
    script = PARSER.replace("args =", "parser.add_argument('data')\nargs =")
    with pytest.raises(UsageError, match=r"cmd='python t\.py \{data\}'"):
        passing_of(project, {"t.py": script}, "t.py", {"data": "toy"})
