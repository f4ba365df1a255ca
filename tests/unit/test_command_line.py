"""The parts of `raytune:command`: its words, placeholders, variables and config files."""

import json
import shlex

import pytest
import tomlkit
import yaml
from hypothesis import given
from hypothesis import strategies as st

from guild_raytune.core.errors import UsageError
from guild_raytune.runner.flags import command_line, invocation
from guild_raytune.runner.flags.config_file import ConfigFile
from guild_raytune.runner.flags.passing import Passing


@given(st.lists(st.text("ab |;$'\"\\=<", min_size=1), min_size=1, max_size=4), st.text())
def test_quoted_words_stay_whole_and_a_value_is_one_argument(words, value):
    split = command_line.split(shlex.join(["run", *words]) + " --x={x}")
    assert command_line.fill(split, lambda _: value) == ["run", *words, f"--x={value}"]


def test_only_the_name_of_a_flag_in_braces_is_a_placeholder():
    words = command_line.split("""run {lr} {{lr}} '${lr}' '{"a": 1}' {opt.b}""")
    assert command_line.placed(words, ["lr", "opt.b", "other"]) == {"lr", "opt.b"}
    assert command_line.fill(words, str.upper) == [
        "run",
        "LR",
        "{lr}",
        "${lr}",
        '{"a": 1}',
        "OPT.B",
    ]
    with pytest.raises(UsageError, match=r"no such flag\. Did you mean 'lrr'"):
        command_line.placed(words, ["lrr", "opt.b"])


@pytest.mark.parametrize(
    "cmd", ["a | b", "a > log", "a && b", "a $HOME", "X=1 a", "a 'b", "", None]
)
def test_what_needs_a_shell_or_is_no_command_is_refused(cmd):
    with pytest.raises(UsageError, match=r"^cmd "):
        command_line.split(cmd)


def test_variables():
    flags = {"opt.lr": 0.1, "on": True}
    assert invocation.variables(Passing("env"), flags) == {
        "opt.lr": "0.1",
        "OPT_LR": "0.1",
        "on": "true",
        "ON": "true",
    }
    with pytest.raises(UsageError, match="would set PATH"):
        invocation.variables(Passing("env"), {"path": "data"})


FORMATS = {
    "yaml": (yaml.safe_dump, yaml.safe_load),
    "json": (json.dumps, json.loads),
    "toml": (tomlkit.dumps, lambda text: tomlkit.parse(text).unwrap()),
}
leaves = st.floats(allow_nan=False) | st.integers(-99, 99) | st.booleans() | st.text("no1e :'\"é#")


def edited(folder, suffix, text, flags):
    (path := folder / f"config.{suffix}").write_text(text)
    return ConfigFile(path).with_flags(flags)


@given(st.sampled_from(sorted(FORMATS)), leaves | st.lists(st.integers(0, 9), max_size=3), leaves)
def test_only_the_named_keys_change(tmp_path_factory, suffix, first, second):
    dump, load = FORMATS[suffix]
    config = {"opt": {"lr": 1, "name": "no"}, "a.b": 2, "layers": [{"size": 3}, {"size": 4}]}
    flags = {"opt.lr": first, "a.b": second, "layers.1.size": 5}
    assert load(edited(tmp_path_factory.getbasetemp(), suffix, dump(config), flags)) == {
        "opt": {"lr": first, "name": "no"},
        "a.b": second,
        "layers": [{"size": 3}, {"size": 5}],
    }


def test_yaml_keeps_its_tags_and_an_alias_follows_its_anchor(tmp_path):
    text = "a: &a {x: &x 1, y: 2}\nb: *a\nc: {<<: *a}\nd: [*x, 7]\n"
    found = yaml.safe_load(edited(tmp_path, "yaml", text, {"a.x": 5, "b.y": 6, "c.y": 8}))
    assert found == {
        "a": {"x": 5, "y": 2},
        "b": {"x": 5, "y": 6},
        "c": {"x": 5, "y": 8},
        "d": [5, 7],
    }
    assert yaml.safe_load(edited(tmp_path, "yaml", text, {"d.0": 9}))["a"]["x"] == 1
    assert "!ref" in edited(tmp_path, "yaml", "x: 1\ny: !ref <x>\n", {"x": 2})


@pytest.mark.parametrize(
    ("suffix", "text", "flags", "message"),
    [
        ("yaml", "opt: {lr: 1}", {"opt.lrr": 2}, "has no key 'opt.lrr'. Did you mean 'opt.lr'"),
        ("yaml", "", {"x": 2}, "has no key 'x'"),
        ("toml", "x = 1", {"x": None}, "cannot hold"),
        ("json", "{", {}, "cannot be read"),
        ("ini", "", {}, "must name a YAML, JSON or TOML file"),
    ],
)
def test_refusals_of_a_config_file(tmp_path, suffix, text, flags, message):
    with pytest.raises(UsageError, match=message):
        edited(tmp_path, suffix, text, flags)
