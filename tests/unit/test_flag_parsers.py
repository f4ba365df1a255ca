"""Each library's own parser reads back the values that were written for it."""

import sys
from dataclasses import asdict
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from guild_raytune.core.errors import UsageError
from guild_raytune.core.source import Module
from guild_raytune.flags import unknown_flag
from guild_raytune.flags.parsers import ALL, named
from guild_raytune.flags.parsers.argparse import fixed_defaults
from guild_raytune.flags.parsers.base import key
from guild_raytune.flags.passing import Passing

FIELDS = """
from dataclasses import dataclass, field
from typing import List, Optional
@dataclass
class Config:
    rate: float = 0.5
    run_name: str = "plain"
    is_on: bool = True
    is_off: bool = False
    sizes: List[int] = field(default_factory=lambda: [9])
    depth: Optional[int] = 5
"""
FUNCTION = """
from typing import List, Optional
def main(rate: float = 0.5, run_name: str = "plain", is_on: bool = True, is_off: bool = False,
         sizes: List[int] = [9], depth: Optional[int] = 5):
    got.update(locals())
"""
SCRIPTS = {
    "argparse": """
import argparse
p = argparse.ArgumentParser()
p.add_argument("--rate", type=float, default=0.5)
p.add_argument("--run-name", default="plain")
p.add_argument("--is-on", action=argparse.BooleanOptionalAction, default=True)
p.add_argument("--is_off", type=bool, default=False)
p.add_argument("--sizes", type=int, nargs="+", default=[9])
p.add_argument("--depth", type=int, default=5)
got.update(vars(p.parse_args()))
""",
    "click": """
import click
@click.command()
@click.option("--rate", default=0.5)
@click.option("--run-name", default="plain")
@click.option("--is-on/--is-not-on", default=True)
@click.option("--is-off", is_flag=True)
@click.option("--sizes", type=int, multiple=True)
@click.option("--depth", default=5)
def main(**given): got.update(given, sizes=list(given["sizes"]))
main()
""",
    "typer": FUNCTION + "import typer\ntyper.run(main)",
    "fire": FUNCTION + "from fire import Fire\nFire(main)",
    "tyro": FIELDS + "import tyro\ngot.update(vars(tyro.cli(Config)))",
    "jsonargparse": FUNCTION + "from jsonargparse import auto_cli\nauto_cli(main)",
    "huggingface": FIELDS
    + """
from transformers import HfArgumentParser
got.update(vars(HfArgumentParser(Config).parse_args_into_dataclasses()[0]))
""",
    "absl": """
import sys
from absl import flags
F = flags.FlagValues()
flags.DEFINE_float("rate", 0.5, "", flag_values=F)
flags.DEFINE_string("run_name", "plain", "", flag_values=F)
flags.DEFINE_bool("is_on", True, "", flag_values=F)
flags.DEFINE_bool("is_off", False, "", flag_values=F)
flags.DEFINE_multi_integer("sizes", [9], "", flag_values=F)
flags.DEFINE_integer("depth", 5, "", flag_values=F)
assert F(sys.argv) == sys.argv[:1]
got.update(F.flag_values_dict())
""",
    "hydra": """
import sys, hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
hydra.main
overrides = OverridesParser.create().parse_overrides(sys.argv[1:])
got.update({each.key_or_group: each.value() for each in overrides})
""",
}
TAKE_NULL = {"fire", "tyro", "jsonargparse", "hydra"}

VALUES = st.fixed_dictionaries(
    {
        "rate": st.floats(allow_nan=False, allow_infinity=False) | st.just(-1e-05),
        "run_name": st.text("ab -_=,'\"\\:[]{}1.é#", min_size=1, max_size=6).filter(
            lambda text: text.strip("-")
        )
        | st.sampled_from(["no", "true", "null", "None", "1e3", "007", "a b", "train[:10%]"]),
        "is_on": st.booleans(),
        "is_off": st.booleans(),
        "sizes": st.lists(st.integers(-5, 500), min_size=1, max_size=3),
        "depth": st.integers(-9, 9),
    }
)


def passing_for(library, folder):
    (path := folder / "script.py").write_text(SCRIPTS[library])
    module = Module(path)
    parser = next(parser for parser in ALL if parser.is_used_by(module))
    assert parser.name == library
    declared = {key(name): asdict(each) for name, each in parser.declarations(module)}
    return Passing(parser.style, library, declared)


def received(passing, flags, monkeypatch):
    args = [a for name, value in flags.items() for a in passing.arguments(name, value)]
    monkeypatch.setattr(sys, "argv", ["script.py", *args])
    scope = {"got": {}, "__name__": __name__}
    try:
        exec(SCRIPTS[passing.library], scope)
    except SystemExit as request:
        if request.code:
            raise
    return scope["got"]


@pytest.mark.parametrize("library", SCRIPTS)
@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(flags=VALUES)
def test_the_script_gets_what_the_run_records(library, flags, tmp_path, monkeypatch):
    assert received(passing_for(library, tmp_path), flags, monkeypatch) == flags


@pytest.mark.parametrize("library", SCRIPTS)
def test_null_arrives_as_none_or_is_refused(library, tmp_path, monkeypatch):
    passing = passing_for(library, tmp_path)
    if library in TAKE_NULL:
        assert received(passing, {"depth": None}, monkeypatch)["depth"] is None
    else:
        with pytest.raises(UsageError, match="depth=null cannot be passed"):
            passing.arguments("depth", None)


@pytest.mark.parametrize("library", sorted(set(SCRIPTS) - {"hydra"}))
def test_the_complaint_of_an_unknown_flag_is_recognized(library, tmp_path, monkeypatch, capsys):
    with pytest.raises(BaseException) as raised:
        received(passing_for(library, tmp_path), {"wrong_one": 1}, monkeypatch)
    output = "".join(capsys.readouterr()) + str(raised.value)
    assert "'wrong_one'" in unknown_flag.refusal(output, ["rate", "wrong_one"]).partition("\n")[0]
    assert unknown_flag.refusal(output, ["wrong"]) is None


def test_a_bad_value_fails_only_its_own_trial():
    output = "train.py: error: argument --act: invalid choice: 'x' (choose from 'relu')"
    assert unknown_flag.refusal(output, ["act"]) is None


def test_a_lightning_cli_is_given_fit_unless_it_has_a_subcommand(tmp_path):
    def leading(call, given):
        Path(tmp_path, "main.py").write_text(
            f"from lightning.pytorch.cli import LightningCLI\n{call}"
        )
        parser = named("jsonargparse")
        return parser.leading_arguments(Module(tmp_path / "main.py"), given)

    assert leading("LightningCLI()", []) == ["fit"]
    assert leading("LightningCLI()", ["test"]) == leading("LightningCLI(run=False)", []) == []


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("p.add_argument('--n', default=2**5)", {"lr", "n"}),
        ("p.add_argument('--n', default=settings.N)", {"lr"}),
        ("p.set_defaults(func=train)", {"lr"}),
        ("p.set_defaults(lr=2)", set()),
        ("p.set_defaults(**yaml.safe_load(file))", set()),
        ("first.parse_known_args()\np.parse_args()", set()),
    ],
)
def test_which_argparse_defaults_may_be_passed(tmp_path, lines, expected):
    (path := tmp_path / "t.py").write_text(f"p.add_argument('--lr', default=1)\n{lines}")
    assert fixed_defaults([Module(path)]) == expected
