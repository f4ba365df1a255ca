"""The parts of `raytune:command`: its words, placeholders, variables and config files."""

import json
import shlex

import pytest
import tomlkit
import yaml
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from guild_raytune.core.errors import UsageError
from guild_raytune.flags import command_line, config_file
from guild_raytune.flags.config_file import ConfigFile
from guild_raytune.flags.passing import Passing


@given(st.lists(st.text("ab |;$'\"\\=<", min_size=1), min_size=1, max_size=4), st.text())
def test_quoted_words_stay_whole_and_a_value_is_one_argument(words, value):
    cmd = shlex.join(["run", *words]) + " --x={x}"
    assert command_line.fill(cmd, lambda _: value) == ["run", *words, f"--x={value}"]


def test_only_the_name_of_a_flag_in_braces_is_a_placeholder():
    cmd = """run {lr} {{lr}} '${lr}' '{"a": 1}' {opt.b}"""
    assert command_line.placed(cmd, ["lr", "opt.b", "other"]) == {"lr", "opt.b"}
    assert command_line.fill(cmd, str.upper) == [
        "run",
        "LR",
        "{lr}",
        "${lr}",
        '{"a": 1}',
        "OPT.B",
    ]
    with pytest.raises(UsageError, match=r"no such flag\. Did you mean 'lrr'"):
        command_line.placed(cmd, ["lrr", "opt.b"])


@pytest.mark.parametrize(
    "cmd", ["a | b", "a > log", "a && b", "a $HOME", "X=1 a", "a 'b", "", None]
)
def test_what_needs_a_shell_or_is_no_command_is_refused(cmd):
    with pytest.raises(UsageError, match=r"^cmd "):
        command_line.split(cmd)


def test_variables():
    flags = {"opt.lr": 0.1, "on": True}
    assert Passing("env").variables(flags) == {
        "opt.lr": "0.1",
        "OPT_LR": "0.1",
        "on": "true",
        "ON": "true",
    }
    with pytest.raises(UsageError, match="would set PATH"):
        Passing("env").variables({"path": "data"})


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


UNTOUCHED = "# Why\r\neps: 1E-5  # small\r\nid: !!str 12\r\non: 010\r\nref: ${eps}\r\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x: 1E-3  # rate\n", "x: 1.0e-05  # rate\n"),
        ("x: &x !!str 1\ny: *x\n", "x: &x 1.0e-05\ny: *x\n"),
        ("x:\ny: 1\n", "x: 1.0e-05\ny: 1\n"),
        ("x: |\n  text\n\ny: 1\n", "x: 1.0e-05\n\ny: 1\n"),
        ("x:\n- 1\n- a: 2\n# Next\ny: 1\n", "x:\n  1.0e-05\n# Next\ny: 1\n"),
    ],
)
def test_a_yaml_copy_differs_only_in_the_value(tmp_path, before, after):
    assert edited(tmp_path, "yaml", UNTOUCHED + before, {"x": 1e-5}) == UNTOUCHED + after


def test_a_json_copy_differs_only_in_the_value(tmp_path):
    text = '{"eps": 1.0E-5,\n\t"a": [{}, {"x" : "],"}], "x": 1}'
    assert edited(tmp_path, "json", text, {"a.1.x": 1e-5}) == text.replace('"],"', "1.0e-05")


@given(leaves | st.sampled_from(["1E-5", "1e5", "on", "0o7", "1:30", "~", "a\nb", None, [1e22]]))
def test_pyyaml_and_omegaconf_read_the_value_that_was_set(tmp_path_factory, value):
    text = edited(tmp_path_factory.getbasetemp(), "yaml", "a: {x: 1}\n", {"a.x": value})
    for found in (yaml.safe_load(text), OmegaConf.to_container(OmegaConf.create(text))):
        assert repr(found["a"]["x"]) == repr(value)


@pytest.mark.parametrize("use", ["b: *a", "b:\n  <<: *a\n  z: 1", "b: {<<: [*a]}"])
def test_what_is_copied_from_an_anchor_reads_as_it_did(tmp_path, use):
    text = "a: &a\n  opt:\n    lr: 1\n    eps: 1E-5\n    id: !!str 7\n    s: a, b\n    n:\n"
    text = edited(tmp_path, "yaml", f"{text}    1: [x]\n{use}\n", {"b.opt.lr": 2, "a.opt.s": "c"})
    for found in (yaml.safe_load(text), OmegaConf.to_container(OmegaConf.create(text))):
        assert found["a"]["opt"]["lr"] == 1
        assert found["b"]["opt"] == found["a"]["opt"] | {"lr": 2}


def test_the_kind_of_a_number_with_an_exponent(tmp_path):
    (path := tmp_path / "c.yaml").write_text("a: 1E-5\nb: 1e5\nc: !!str 1e-5\nd: '1e-5'\n")
    assert list(ConfigFile(path).values().values()) == [1e-5, 1e5, "1e-5", "1e-5"]


@pytest.mark.parametrize(
    ("suffix", "text", "flags", "message"),
    [
        ("yaml", "opt: {lr: 1}", {"opt.lrr": 2}, "has no key 'opt.lrr'. Did you mean 'opt.lr'"),
        ("yaml", "", {"x": 2}, "has no key 'x'"),
        ("yaml", "a: {x: &x 1}\nb: *x", {"a": 2}, "an alias refers to a part"),
        ("json", '{"a": [1]}', {"a": [2], "a.0": 3}, "a.0 is a part of a"),
        ("toml", "x = 1", {"x": None}, "cannot hold"),
        ("json", "{", {}, "cannot be read"),
        ("ini", "", {}, "must name a YAML, JSON, TOML or .py file"),
    ],
)
def test_refusals_of_a_config_file(tmp_path, suffix, text, flags, message):
    with pytest.raises(UsageError, match=message):
        edited(tmp_path, suffix, text, flags)


def test_a_config_file_that_is_python(tmp_path):
    (path := tmp_path / "config.py").write_text("lr = 0.1  # é\nclass C:\n    h = 3\nn = lr * 2\n")
    config = config_file.read(path)
    assert config.values() == {"lr": 0.1, "C.h": 3}
    expected = "lr = 2  # é\nclass C:\n    h = 'a'\nn = lr * 2\n"
    assert config.with_flags({"lr": 2, "C.h": "a"}).decode() == expected
    with pytest.raises(UsageError, match="gives 'n' no plain value"):
        config.with_flags({"n": 1})


def test_a_python_config_that_sets_its_attributes(tmp_path):
    (path := tmp_path / "config.py").write_text("class C:\n def __init__(self):\n  self.lr = 1\n")
    assert config_file.read(path).with_flags({"C.lr": 2}).endswith(b"self.lr = 2\n")


def test_a_python_config_gets_the_value_in_every_branch(tmp_path):
    (path := tmp_path / "config.py").write_text("p = 0.5\nif small:\n    p = 0.0\n")
    assert config_file.read(path).values() == {"p": None}
    assert config_file.read(path).with_flags({"p": 1}) == b"p = 1\nif small:\n    p = 1\n"
