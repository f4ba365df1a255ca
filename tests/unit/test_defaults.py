"""The flags and defaults that are read from a script, without running it."""

import contextlib
import shutil
import sys
import textwrap

import pytest
from guild import guildfile, util
from guild.plugins import python_script
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from test_flag_parsers import SCRIPTS

from guild_raytune.compat.guild import models
from guild_raytune.compat.guild.definition import Definition
from guild_raytune.flags import defaults
from guild_raytune.flags.checks import FlagChecks
from guild_raytune.flags.defaults import Default
from guild_raytune.flags.passing import Passing
from guild_raytune.launch import definitions


class Project:
    def __init__(self, root):
        self.root = root

    def write(self, files):
        for name, text in files.items():
            (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text))
        return self

    def definition(self, operation):
        if operation.endswith(".py"):
            model = python_script.PythonScriptModelProxy(str(self.root / operation)).modeldef
        elif operation in ("command", "train"):
            model = models.definition("raytune", definitions.built_in())
        else:
            model = guildfile.for_dir(str(self.root), no_cache=True).default_model
        definition = Definition(model.get_operation(operation))
        definition.undeclare(["pass-as"])  # as the preparer has by then
        return definition

    def find(self, operation="command", pass_as=None, **flags):
        flags = {"cmd": "python train.py"} | flags if operation == "command" else flags
        return defaults.find(self.definition(operation), flags, pass_as)

    def values(self, *args, **flags):
        return {name: each.value for name, each in self.find(*args, **flags).items()}

    def config_file(self, cmd="python train.py", **flags):
        return defaults.config_file(self.definition("command"), {"cmd": cmd} | flags)


@pytest.fixture
def project(tmp_path, home, monkeypatch):
    (root := tmp_path / "project").mkdir()
    monkeypatch.chdir(root)
    monkeypatch.setattr(util, "which", shutil.which)  # Guild's own starts a process
    monkeypatch.setenv("NO_IMPORT_FLAGS_CACHE", "1")
    return Project(root)


@pytest.mark.parametrize("library", sorted(SCRIPTS.keys() - {"hydra"}))
@settings(max_examples=8, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(own=st.floats(-1e9, 1e9), depth=st.none() | st.integers(0, 10**6))
def test_they_are_what_the_library_gives_the_script(project, monkeypatch, library, own, depth):
    source = SCRIPTS[library].replace("0.5", repr(own))
    words = [] if depth is None else ["--depth", str(depth)]
    found = project.write({"train.py": source}).values(cmd=" ".join(["python train.py", *words]))
    monkeypatch.setattr(sys, "argv", ["train.py", *words])
    got = {}
    with contextlib.suppress(SystemExit):
        exec(source, {"got": got, "__name__": __name__})
    found = {name.replace("-", "_"): value for name, value in found.items()}
    for name in ("rate", "run_name", "is_on", "is_off", "depth"):
        assert (found[name], type(found[name])) == (got[name], type(got[name]))


def test_argparse_outside_the_main_file_with_defaults_from_helpers(project):
    files = {
        "train.py": "from options import Train\nimport tools\nargs = Train().parse()",
        "settings.py": """
            BASE = dict(lr=2 * 1e-3, decay=0.1)
            BASE["decay"] = 0.2
            class Model:
                def __init__(self): self.width = 64
            """,
        "options/__init__.py": "from .train import *",
        "options/train.py": """
            import argparse, settings
            def add_shared(p, dropout=0.1, layers=2):
                p.add_argument("--dropout", type=float, default=dropout)
                p.add_argument("--layers", default=layers)
            def for_another_program(p):
                p.add_argument("--beam", default=4)
            class Train:
                def parse(self):
                    p = argparse.ArgumentParser()
                    add_shared(p, layers=3)
                    p.add_argument("-l", "--learn-rate", default=settings.BASE["lr"], help="Step")
                    p.add_argument("--decay", default=settings.BASE["decay"])
                    p.add_argument("--width", default=settings.Model().width)
                    p.add_argument("--eps", type=float, default="1e-8")
                    p.add_argument("--momentum", default=0.5)
                    p.add_argument("--jobs", type=int, default=os.cpu_count())
                    p.set_defaults(**{"momentum": 0.9})
                    return p.parse_args()
            """,
        "tools.py": "if __name__ == '__main__':\n    p.add_argument('--top', default=1)",
    }
    found = project.write(files).find("train.py")
    assert found["learn-rate"] == Default(0.002, "Step", "float")
    assert found["jobs"] == Default(None, "", "int")
    assert project.values("train.py") == {
        "learn-rate": 0.002,
        "dropout": 0.1,
        "layers": 3,
        "width": 64,
        "eps": 1e-8,
        "momentum": 0.9,
        "decay": None,
        "jobs": None,
    }
    found = project.values(cmd="torchrun --nnodes 2 train.py -l 0.5 --mom=0.1 --width {w}")
    assert (found["learn-rate"], found["momentum"], found["w"]) == (0.5, 0.1, 64)
    assert found.keys().isdisjoint(["nnodes", "width", "cmd"])


ARGPARSE = """
import argparse
p = argparse.ArgumentParser()
p.add_argument("--lr", default=0.1)
"""
TYPER = """
import typer
app = typer.Typer()
@app.command()
def fit(data: str, lr: float = typer.Option(0.1, "--rate"), n: int = typer.Argument(1)): ...
@app.command()
def test(lr: float = 0.7): ...
app()
"""
CLICK = """
import click
@click.group()
def main(): ...
@main.command("fit")
@click.option("--lr", default=0.1)
def train(lr): ...
"""
FIRE = """
import fire
def build(width=9): ...
def fit(data="a", lr=0.1): build()
fire.Fire()
"""
SUBPARSERS = """
import argparse
sub = argparse.ArgumentParser().add_subparsers()
fit = sub.add_parser("fit")
fit.add_argument_group().add_argument("--lr", default=0.1)
sub.add_parser("test").add_argument("--lr", default=0.7)
"""


@pytest.mark.parametrize(
    ("source", "words", "expected"),
    [
        (SUBPARSERS, "fit", {"lr": 0.1}),
        (TYPER, "fit", {"lr": 0.1}),
        (TYPER, "fit --rate 0.3", {"lr": 0.3}),
        (TYPER, "", {}),
        (CLICK, "fit", {"lr": 0.1}),
        (CLICK, "", {}),
        (FIRE, "fit mnist", {"lr": 0.1}),
        (FIRE, "", {}),
        (ARGPARSE + "p.parse_args([])", "", {}),
        (ARGPARSE + "p.set_defaults(**load())", "", {"lr": None}),
        (ARGPARSE + "if big: p.set_defaults(lr=1.0)", "", {"lr": None}),
        (ARGPARSE + "args = p.parse_args()\nargs.lr = 0.5", "", {}),
        (ARGPARSE + "args = p.parse_args()\nargs.lr = args.lr * 2", "", {"lr": 0.1}),
        ("a = b\nb = a\n" + ARGPARSE.replace("0.1", "a"), "", {"lr": None}),
        ("a = 1\nif big: a = 2\n" + ARGPARSE.replace("0.1", "a"), "", {"lr": None}),
        ("import math", "--lr=1e-3 -v 2 --quiet", {"lr": 0.001}),
        ("def (", "--lr 1", {"lr": 1}),
    ],
)
def test_only_what_the_command_line_reaches(project, source, words, expected):
    assert project.write({"train.py": source}).values(cmd=f"python train.py {words}") == expected


def test_tyro(project):
    source = '''
        import tyro
        from dataclasses import dataclass, field
        @dataclass
        class Optimizer:
            lr: float = 1
            """the learning rate"""
            decay: float = 0.0  # of the weights
        @dataclass
        class Args:
            actor: Optimizer
            critic: Optimizer = field(default_factory=lambda: Optimizer(lr=0.5))
            other: Optimizer = field(default_factory=make)
            hidden: tyro.conf.Suppress[int] = 3
            batch_size: int = 0
        if __name__ == "__main__":
            args = tyro.cli(Args)
            args.batch_size = 8 * 128
        '''
    found = project.write({"train.py": source}).find("train.py")
    assert found["actor.lr"] == Default(1.0, "the learning rate", "float")
    assert found["critic.decay"] == Default(0.0, "of the weights", "float")
    assert (found["critic.lr"].value, found["other.lr"].value, len(found)) == (0.5, None, 6)


def test_hugging_face_fields_come_from_the_installed_source(project):
    source = """
        import transformers, trl
        @dataclass
        class Own(transformers.TrainingArguments):
            weight_decay: float = field(default=0.1, metadata={"help": "Decay"})
        kinds = (Own,)
        trl.TrlParser(kinds).parse_args_and_config()
        """
    found = project.write({"train.py": source, "a.yaml": "learning_rate: 2e-4"}).find("train.py")
    assert found["weight_decay"] == Default(0.1, "Decay", "float")
    rate = found["learning_rate"]
    assert (rate.value, rate.is_inherited, "learning rate" in rate.help) == (5e-5, True, True)
    rate = project.find("train.py", config="a.yaml")["learning_rate"]
    assert (rate.value, rate.is_inherited) == (2e-4, False)


def test_hydra_composes_the_config(project):
    files = {
        "train.py": "import hydra\n@hydra.main('conf', 'main', None)\ndef main(cfg): ...",
        "conf/main.yaml": "defaults: [_self_, opt: adam, experiment: null]\nlr: ${opt.lr}\nn: ???",
        "conf/other.yaml": "depth: 3",
        "conf/opt/adam.yaml": "_target_: torch.optim.Adam\nlr: 1e-3",
        "conf/opt/sgd.yaml": "lr: 0.1",
        "conf/experiment/big.yaml": "# @package _global_\ndefaults: [override /opt: sgd]\nn: 9",
    }
    own = {"opt": "adam", "experiment": None, "opt.lr": 0.001, "n": None}
    assert project.write(files).values("train.py", **{"opt.lr": 0.5}) == own
    big = {"opt": "sgd", "experiment": "big", "opt.lr": 0.1, "n": 9}
    assert project.values("train.py", experiment="big") == big
    assert project.values(cmd="python train.py opt={o} n=2", o="sgd")["opt.lr"] == 0.1
    assert project.values(cmd="python train.py -cn other depth=4") == {"depth": 4}
    assert project.values("train.py", opt="missing") == {}


def test_hydra_structured_configs(project):
    source = """
        import hydra
        @dataclass
        class Adam:
            lr: float = 0.01
        @dataclass
        class Config:
            defaults: list = field(default_factory=lambda: ["_self_", {"opt": "adam"}])
            opt: Any = MISSING
            width: int = 8
        cs = ConfigStore.instance()
        cs.store(name="main", node=Config)
        cs.store(group="opt", name="adam", node=Adam(lr=0.02))
        @hydra.main(config_name="main", version_base=None)
        def main(cfg): ...
        """
    expected = {"opt": "adam", "opt.lr": 0.02, "width": 8}
    assert project.write({"train.py": source}).values("train.py") == expected


NET = """
class Net:
    def __init__(self, lr: float = 0.1, size=8, batch=2): ...
class Data:
    def __init__(self, size=8, batch=4): ...
"""


def test_lightning_cli(project):
    pytest.importorskip("torch", reason="only the main environment has torch")
    source = """
        from lightning.pytorch.cli import LightningCLI
        from net import Data, Net
        class MyCLI(LightningCLI):
            def add_arguments_to_parser(self, parser):
                parser.link_arguments("data.size", "model.size")
                parser.set_defaults({"data.batch": 16})
        MyCLI(Net, Data)
        """
    config = """
        model: {lr: 1e-2}
        optimizer: {class_path: torch.optim.SGD, init_args: {momentum: 0.9}}
        trainer: {callbacks: [{class_path: EarlyStopping, init_args: {patience: 3}}]}
        """
    project.write({"train.py": source, "net.py": NET, "a.yaml": config})
    own = {"model.lr": 0.1, "model.batch": 2, "data.size": 8, "data.batch": 16}
    assert project.values("train.py") == own
    found = project.values("train.py", config="a.yaml")
    assert (found["model.lr"], found["optimizer.init_args.momentum"]) == (0.01, 0.9)
    assert found["optimizer.init_args.lr"] == 0.001
    assert not [name for name in found if "callbacks." in name]
    project.write({"m.yaml": "lr: 0.3\nbatch: ${data.batch}"})
    assert project.values("train.py", model="m.yaml").items() > {
        ("model.lr", 0.3),
        ("model.batch", None),
    }
    assert project.values("train.py", config="missing.yaml")["model.lr"] is None


def test_constructors(project):
    found = project.write({"net.py": NET}).values("train", model="net:Net", data="net:Data")
    assert found == {"lr": 0.1, "size": 8, "model.batch": 2, "data.batch": 4}


def test_absl_with_a_config_dict(project):
    files = {
        "train.py": "from absl import app\nDEFINE_config_file('config', 'a.py')\napp.run(main)",
        "a.py": "def get_config():\n    config = ConfigDict()\n    config.lr = 0.1",
    }
    assert project.write(files).values("train.py") == {"config.lr": 0.1}


def test_plain_variables_and_guild_yml(project):
    files = {
        "train.py": "lr = 0.1  # the rate\nn = 1\nn = 2\nwidth = 8\nexec(open(sys.argv[1]).read())",
        "small.py": "width = 4",
        "guild.yml": """
            op:
              main: train small.py
              flags-import: all
              flags: {lr: {default: 'uniform[0:1]', description: Rate}, depth: 3}
            """,
    }
    project.write(files)
    assert project.find("train.py") == {
        "lr": Default(0.1, "the rate", "float"),
        "width": Default(8, "", "int"),
    }
    assert project.find("op") == {
        "lr": Default(0.1, "Rate", "float"),
        "depth": Default(3, "", "int"),
    }


def test_the_last_assignment_in_an_executed_file_counts(project):
    files = {
        "train.py": "lr = 0.1\nwidth = 8\nexec(open(sys.argv[1]).read())",
        "small.py": "lr = 0.2\nwidth = 4\nlr = 0.3\nwidth = width * 4",
    }
    assert project.write(files).values(cmd="python train.py small.py") == {"lr": 0.3, "width": None}


def test_environment_variables(project):
    project.write({"train.py": "import os\nlr = float(os.environ.get('LR', '1'))"})
    assert project.find(pass_as="env") == {"lr": Default(1.0, "", "float")}


CONFIGS = {
    "conf/a.yaml": "opt: {lr: 1e-3, fused: true, min_lr: '${opt.lr}'}\nsizes: [8]",
    "b.toml": "lr = 0.5",
    "labels.json": '{"cat": 0, "dog": 1}',
    "metrics.json": '{"loss": 0.1}',
}
OPTION = ARGPARSE + "p.add_argument('--config', default='conf/a.yaml')"


@pytest.mark.parametrize(
    ("source", "words", "flags", "expected"),
    [
        ("load(open('conf/a.yaml'))\nload('labels.json')", "", {}, "conf/a.yaml"),
        (
            "import pathlib\n(pathlib.Path(__file__).parent / 'b.toml').open()['lr']",
            "",
            {},
            "b.toml",
        ),
        ("dump({'loss': 1}, open('metrics.json', 'w'))", "", {}, None),
        ("load('conf/a.yaml')\nload('b.toml')['lr']", "", {}, None),
        ("CONFIG = 'conf/a.yaml'\nload(CONFIG)", "", {"CONFIG": "b.toml"}, "b.toml"),
        ("load(sys.argv[1])", "./b.toml", {}, "b.toml"),
        ("load(sys.argv[1])", "{root}/b.toml", {}, None),
        (OPTION, "", {}, "conf/a.yaml"),
        (OPTION, "--config b.toml", {}, "b.toml"),
        (f"{OPTION}\nload('b.toml')['lr']", "", {}, "conf/a.yaml"),
        (OPTION, "", {"config": "b.toml"}, "b.toml"),
    ],
)
def test_the_one_config_file(project, source, words, flags, expected):
    cmd = f"python train.py {words.format(root=project.root)}"
    assert project.write(CONFIGS | {"train.py": source}).config_file(cmd, **flags) == expected


def test_a_config_file_has_its_own_values_and_puts_an_option_in_doubt(project):
    project.write(CONFIGS | {"train.py": OPTION})
    own = {"opt.lr": 0.001, "opt.fused": True, "opt.min_lr": None, "sizes.0": 8}
    assert project.values(pass_as="config:conf/a.yaml") == own | {"config": "conf/a.yaml"}
    assert project.values()["lr"] is None
    assert project.values(cmd="python train.py --lr 0.2")["lr"] == 0.2


def test_a_search_starts_from_them_and_draws_their_types(project):
    project.write(
        {"train.py": "import typer\ndef main(top_p: float = 1, n=2): ...\ntyper.run(main)"}
    )
    checks = FlagChecks(project.definition("train.py"), Passing("args", "typer"))
    flags = {"top-p": "[0:10]", "n": "[0:1]", "other": [1, 2]}
    assert checks.defaults(flags) == {"top-p": 1.0, "n": 2}
    assert checks.types(flags) == {"top-p": "float"}
