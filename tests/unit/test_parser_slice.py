"""The cut script builds the same parser as the whole one, or there is no cut script."""

import argparse
import ast
import os

import pytest
from harness import REPOSITORY
from hypothesis import given
from hypothesis import strategies as st

from guild_raytune.compat.guild import parser_slice

START = "import argparse, os\nRATE = 0.1\np = argparse.ArgumentParser()\n"
STATEMENTS = [
    "p.add_argument('--a', type=float, default=RATE)",
    "p.add_argument('--b', choices=list(range(3)), help='b')",
    "p.add_argument('--c', default=os.sep)",
    "p.add_argument_group().add_argument('--d')",
    "g = p.add_argument_group(); g.add_argument('--e', action='store_true')",
    "p.set_defaults(a=2)",
    "RATE = 0.2",
    "RATE += 1",
    "if os.sep: p.add_argument('--f')",
    "for n in 'gh': p.add_argument('--' + n)",
    "def more(parser): parser.add_argument('--i')\nmore(p)",
    "def other(): p.add_argument('--j')\nother()",
    "def never(): p.add_argument('--k')",
    "def maybe(): p.add_argument('--l')\nx = os.sep or maybe()",
    "def early():\n if os.sep: return\n p.add_argument('--m')\nearly()",
    "def late():\n return\n p.add_argument('--n')\nlate()",
    "def local(): RATE = 3\nlocal()",
    "q = p; q._actions.pop()",
    "float = int",
    "print(os.sep)",
    "NAMES = ['x']\np.add_argument('--o', choices=NAMES, default=NAMES[-1])",
    "LIST = [1]\nLIST.append(2)\np.add_argument('--p', default=LIST[-1])",
    "MAP = {'a': 1}\ndef put(): MAP['a'] = 2\nput()\np.add_argument('--q', default=MAP['a'])",
    "ONE = [1]\nTWO = ONE\nTWO[0] = 2\np.add_argument('--r', default=ONE[0])",
    "OLD = [1]\nSIZE = len(OLD)\nOLD.append(2)\np.add_argument('--s', default=SIZE)",
    "KEPT = [1]\np.add_argument('--t', default=KEPT)\nKEPT.append(2)",
    "os.environ['CUT'] = str(len(vars()))\np.add_argument('--u', default=os.environ.pop('CUT'))",
    "real = float\np.add_argument('--v', type=real)",
]


class Parsed(Exception):
    pass


def options(source):
    class Parser(argparse.ArgumentParser):
        def parse_args(self):
            raise Parsed([(a.option_strings, a.default, a.type, a.choices) for a in self._actions])

    with pytest.raises(Parsed) as parsed:
        exec(source.replace("argparse.ArgumentParser", "Parser"), {"Parser": Parser})
    return parsed.value.args


@given(st.lists(st.sampled_from(STATEMENTS), unique=True, max_size=3))
def test_it_gives_the_same_options_or_nothing(statements):
    source = START + "\n".join(statements) + "\nargs = p.parse_args()"
    if cut := parser_slice.of(ast.parse(source)):
        assert not cut.is_exact or options(cut.source) == options(source)


@pytest.mark.parametrize("statement", STATEMENTS)
def test_each_statement_alone(statement):
    test_it_gives_the_same_options_or_nothing.hypothesis.inner_test([statement])


@pytest.mark.parametrize("name", ["benchmarks/work/mlp.py", "examples/tutorial/train.py"])
def test_an_ordinary_script_loses_its_imports(name):
    cut = parser_slice.of(ast.parse((REPOSITORY / name).read_text())).source
    assert "--hidden" in cut
    assert "sklearn" not in cut


def test_a_parser_in_a_function_that_main_calls():
    source = """
import argparse, torch
def parse():
    parser = argparse.ArgumentParser(description="x")
    parser.add_argument("--lr", type=float, default=1e-3)
    return parser.parse_args()
def main():
    torch.manual_seed(0)
    args = parse()
if __name__ == "__main__":
    main()
"""
    assert options(parser_slice.of(ast.parse(source)).source)[0][1] == (["--lr"], 1e-3, float, None)


def test_a_parser_that_is_not_made_of_literals():
    cut = parser_slice.of(ast.parse((REPOSITORY / "benchmarks/work/computed.py").read_text()))
    found = {names[0]: rest for names, *rest in options(cut.source)[0]}
    assert "torch" not in cut.source
    assert not cut.is_exact
    assert found["--lr"] == [0.01, float, None]
    assert found["--threads"][0] == os.cpu_count()
    assert found["--activation"] == ["relu", None, None]
    assert found["--device"] == [None, None, None]


def test_a_default_that_a_library_gives_needs_the_whole_script():
    source = f"{START}import torch\np.add_argument('--x', default=torch.pi)\np.parse_args()"
    assert parser_slice.of(ast.parse(source)) is None
