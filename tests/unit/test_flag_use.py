"""What a trial's process sees of its searched flags. Each script gets lr=0.25."""

import runpy
import sys
import textwrap
from types import SimpleNamespace

import pytest

from guild_raytune.client import connection
from guild_raytune.client.flag_use import watch
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.events import FlagUse
from guild_raytune.core.trial_context import TrialContext
from guild_raytune.runner.flag_use import FlagUses

PARSER = """
import argparse, json, os, statistics, sys
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.5)
"""
ARGS = PARSER + "args = parser.parse_args()\n"
STEP = "open('claims/' + os.path.basename(os.getcwd())[:8] + '.trains', 'w').close()\n"
LONG = STEP + "for _ in range(2000):\n    pass\n"


@pytest.fixture
def seen(tmp_path, monkeypatch):
    def run(script, name="lr", variables=None):
        uses = FlagUses()
        client = SimpleNamespace(send=lambda **message: uses.add(message))
        monkeypatch.setattr(connection, "current", lambda: client)
        monkeypatch.setattr(sys, "argv", ["train.py", f"--{name}", "0.25"])
        monkeypatch.chdir(tmp_path)
        for folder in (".guild/raytune", "claims"):
            (tmp_path / folder).mkdir(parents=True)
        claims = str(tmp_path / "claims")
        TrialContext(allocation=Allocation(), claims=claims, watched={name: 0.25}).write(tmp_path)
        (path := tmp_path / "train.py").write_text(textwrap.dedent(script))
        tracer, settrace = sys.gettrace(), sys.settrace
        for own in ("gettrace", "settrace"):  # which the watch wraps
            monkeypatch.setattr(sys, own, getattr(sys, own))
        settrace(None)
        try:
            watch.start(tmp_path)
            runpy.run_path(str(path), variables, "__main__")
        finally:
            settrace(tracer)
        return uses.found.get(name)

    return run


@pytest.mark.parametrize(
    "rest",
    [
        "args.lr = 0.001\npass",
        "print(f'lr {args.lr}', args)\nargs.lr = 0.001\nrate = args.lr * 2",
        "for k, v in json.loads('{\"lr\": 0.001}').items():\n    setattr(args, k, v)\nabs(args.lr)",
        "names = ['lr']\nlen(names), len(sys.argv)\nargs.lr = 0.001\npass",
        "vars(args).update(lr=0.001)\nstatistics.mean([args.lr])",
        "config = {**vars(args), **{'lr': 0.001}}\nabs(config['lr'])",
        f"config = vars(args) | dict(lr=0.001)\nabs(config['lr'])\n{LONG}abs(config['lr'])",
        "def main():\n    lr = args.lr\n    lr = 0.001\n    return lr * 2\nmain()",
        f"args.lr = 0.001\n{LONG}statistics.mean([args.lr])",
        "args = parser.parse_args([])\nargs.lr = 0.001\nabs(args.lr)",
    ],
)
def test_a_value_that_is_replaced(seen, rest):
    use = seen(ARGS + rest)
    assert use.is_lost
    assert use.instead[-1] == 0.001


@pytest.mark.parametrize(
    "rest",
    [
        "args.lr *= 4",
        "args.lr = round(args.lr)",
        "args.lr = min(args.lr, 0.001)",
        "for _ in range(99):\n    args.lr = max(0.01, args.lr / 2)",
        "base = args.lr\nargs.lr = 0.0\nabs(args.lr)",
        "def stage(lr):\n    return abs(lr)\nstage(0.1)\nstage(args.lr)",
        f"def stage(lr):\n    return abs(lr)\nstage(0.1)\n{LONG}stage(args.lr)",
        f"lr = 0.1\nabs(lr)\ndef later(settings):\n    abs(settings.lr)\n{LONG}later(args)",
        "import string\nstring.Template('').substitute(vars(args))\nargs.lr = 0.001",
        "for name in ['lr']:\n    rate = getattr(args, name)\nargs.lr = 0.001",
        "command = 'fit {}'.format(args.lr)\nlr = 0.1\nabs(lr)",
        "from concurrent.futures import ThreadPoolExecutor as Pool\nlr = 0.1\nabs(lr)\n"
        "def fit():\n    return args.lr\nPool().submit(fit).result()",
    ],
)
def test_a_value_that_is_used_first(seen, rest):
    assert seen(ARGS + rest).is_used


def test_a_variable_under_a_config_file(seen):
    use = seen("exec('lr = 0.001')\nprint('loss:', abs(lr - 0.01))", variables={"lr": 0.25})
    assert use == FlagUse(is_lost=True, instead=(0.001,))


def test_an_entry_of_a_config(seen):
    script = """
        from omegaconf import OmegaConf
        config = OmegaConf.create({"opt": {"lr": 0.25}, "other": {"lr": 0.5}})
        abs(config.other.lr)
        config = OmegaConf.merge(config, {"opt": {"lr": 0.001}})
        abs(config.opt.lr)
        """
    assert seen(script, "opt.lr").instead == (0.001,)


def test_an_option_that_the_parser_passes_over(seen):
    assert seen(PARSER + "args, _ = parser.parse_known_args()\nabs(1)", "rate").is_lost


def test_an_option_that_the_script_passes_on(seen):
    assert seen(PARSER + "args, rest = parser.parse_known_args()\n' '.join(rest)", "rate").is_used


def test_a_value_that_waits_is_neither_used_nor_lost(seen):
    assert seen(ARGS + "print(args.lr)") == FlagUse()


def test_a_script_that_has_only_imported_has_used_nothing(seen):
    assert seen("import json") == FlagUse()


def test_the_script_finds_no_debugger(seen):
    seen(ARGS + "assert sys.gettrace() is None")


def test_the_locals_of_a_function_stay_as_they_were_taken(seen):
    body = "def f(a):\n    given = locals()\n    b = 1\n    assert [*given] == ['a']\nf(1)"
    assert not seen(ARGS + body).is_lost


def test_a_deleted_variable_is_freed(seen):
    body = """
import weakref
def main():
    model = argparse.Action([], "")
    alive = weakref.ref(model)
    statistics.mean([args.lr])
    del model
    assert alive() is None
main()
"""
    assert seen(ARGS + body).is_used
