"""Values are written into a script's text, or after `--key=`, and read back as they were given."""

import ast
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from guild_raytune.core.source import Module
from guild_raytune.core.variables import UNKNOWN, Variables, as_python
from guild_raytune.flags import argv_reader
from guild_raytune.flags.passing import Passing

SCRIPT = """\
import types
base = {'z': 0}
p = {'é': 'ü', **base, 'a': -1,  # kept
     'in': dict(b=2**3, c=len(base), d=types.SimpleNamespace(e=(
         'two '
         'lines'))), 5: 'no name'}
"""
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
VALUES = SCALARS | st.lists(st.integers() | st.text(), max_size=3)
SEEDED = settings(
    max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
LOOP = "import sys\nfor a in sys.argv[1:]:\n    k, v = a{}.split('=')\n    globals()[k] = v\n"


def entries(text):
    exec(text, scope := {})
    p = scope["p"]
    inner = {"p.in.b": p["in"]["b"], "p.in.c": p["in"]["c"], "p.in.d.e": p["in"]["d"].e}
    return {"p.é": p["é"], "p.a": p["a"]} | inner


@SEEDED
@given(flags=st.dictionaries(st.sampled_from(list(entries(SCRIPT))), VALUES))
def test_only_the_given_entries_change(tmp_path, flags):
    (path := tmp_path / "a.py").write_text(SCRIPT, encoding="utf-8")
    text = Variables(path).with_flags(flags)
    assert repr(entries(text)) == repr(entries(SCRIPT) | flags)
    assert b"# kept" in text


@pytest.mark.parametrize(
    ("source", "is_config", "expected"),
    [
        ("clf = make_pipeline(Scaler(copy=True), SVC(C=2.0))", False, {"clf.C": [2.0]}),
        ("a = Ridge(alpha=1)\nb = XGBRegressor(max_depth=3)", False, {}),
        ("a = 1\nif __name__ == '__main__':\n  a = 2\n  b = 3", False, {"b": [3]}),
        ("cfg.train.lr = 0.1\n_C.LR = 0.2", True, {"cfg.train.lr": [0.1]}),
        ("cfg.train.lr = 0.1", False, {}),
    ],
)
def test_further_places_of_values(tmp_path, source, is_config, expected):
    (path := tmp_path / "train.py").write_text(source)
    assert Variables(path, is_config).values == expected


def test_a_list_stays_a_list_in_each_dict_of_that_name(tmp_path):
    script = (
        "# coding: latin-1\nif 'é':\n    p = dict(m=['a'], t=(1, 2))\nelse:\n    p = {'m': f()}"
    )
    (path := tmp_path / "a.py").write_text(script, encoding="latin-1")
    assert Variables(path).values["p.t"] == [(1, 2)]
    assert UNKNOWN in Variables(path).values["p.m"]
    wanted = script.replace("'a'", "'b'").replace("1, 2", "3, 4").replace("f()", "'b'")
    assert Variables(path).with_flags({"p.m": "b", "p.t": [3, 4]}).decode("latin-1") == wanted


def test_an_infinite_number_can_be_written_within_a_list_or_a_tuple(tmp_path):
    (path := tmp_path / "a.py").write_text("p = dict(bins=[1], limit=(2,))")
    flags = {"p.bins": [0, [float("inf")]], "p.limit": float("-inf")}
    exec(Variables(path).with_flags(flags), scope := {})
    assert scope["p"] == {"bins": [0, [float("inf")]], "limit": (float("-inf"),)}


def test_a_notebook_keeps_its_magics_and_what_it_computes(tmp_path):
    cells = [
        "%load_ext x\nfiles = !ls \\\n -l\nx = 1\nx = x % 2",
        "%%writefile a.py\nx = 1",
        "x = 3",
    ]
    notebook = {"cells": [{"cell_type": "code", "source": cell} for cell in cells]}
    (path := tmp_path / "a.ipynb").write_text(json.dumps(notebook))
    assert Variables(path).values == {"x": [1, 3]}
    written = [
        "".join(c["source"]) for c in json.loads(Variables(path).with_flags({"x": 9}))["cells"]
    ]
    assert written == [cells[0].replace("x = 1", "x = 9"), cells[1], "x = 9"]
    assert as_python("what is this?") == ""


@SEEDED
@given(value=VALUES.filter(lambda value: "inf" not in str(value) and "\0" not in str(value)))
@pytest.mark.filterwarnings("ignore")
def test_a_loop_that_evaluates_reads_each_value_back(value):
    (argument,) = Passing("equals", "by-hand-evaluating").arguments("x", value)
    read = argument.removeprefix("--x=")
    try:
        read = ast.literal_eval(read)
    except (SyntaxError, ValueError):
        assert isinstance(value, str)
    assert repr(read) == repr(value)


@pytest.mark.parametrize(
    ("library", "declared", "value", "arguments"),
    [
        (None, {}, -1e-5, ["--x=-0.00001"]),
        (None, {}, [1, 2], ["--x=[1, 2]"]),
        ("argparse", {"on": ["--x"], "off": []}, True, ["--x"]),
        ("argparse", {"lists": "spread"}, [1, 2, 3], ["--x", "1", "2", "3"]),
        ("click", {"lists": "repeated"}, [1, 2], ["--x=1", "--x=2"]),
        ("by-hand", {"kind": "float"}, 0, ["--x=0.0"]),
        ("by-hand", {"kind": "int"}, 64.0, ["--x=64"]),
    ],
)
def test_pass_as_equals(library, declared, value, arguments):
    assert Passing("equals", library, {"x": declared}).arguments("x", value) == arguments


@pytest.mark.parametrize(
    ("script", "style"),
    [
        (LOOP.format("[2:]"), "equals"),
        (LOOP.format(""), "overrides"),
        ("import os\nexec(open(os.path.join('lib', 'conf.py')).read())", "equals"),
        ("import sys\nfor line in open(sys.stdin):\n    line.split('=')\nsys.argv", None),
    ],
)
def test_which_scripts_read_their_arguments_by_hand(tmp_path, script, style):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/conf.py").write_text(LOOP.format(".lstrip('-')"))
    (tmp_path / "small.py").write_text("a = 5")
    (main := tmp_path / "a.py").write_text(f"a = 1\nb = 0.5\n{script}\nlate = 0")
    reader = argv_reader.find(tmp_path, [Module(main)], ["python", "a.py", "small.py", "--b=0.25"])
    assert (reader and (reader.style, reader.values)) == (style and (style, {"a": 5, "b": 0.25}))
