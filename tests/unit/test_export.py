"""The rules of `raytune:export`."""

import re
import shutil
import tarfile

import pytest
from guild import python_util
from harness import REPOSITORY

from guild_raytune.core.errors import UsageError
from guild_raytune.launch import export
from guild_raytune.launch.export import copying, variables


@pytest.mark.parametrize(
    "text",
    [
        "é = 'é'; lr = 0.5  # é\nlr *= 2",
        '"""Doc."""\nfrom __future__ import annotations\n@staticmethod\ndef f(): pass\nx = lr',
        "lr = (\n    1\n)\nlr = lr + 1",
        "if False:\n    lr = 1\n    y = 1\nx = lr",
    ],
)
@pytest.mark.parametrize("value", [0.25, float("inf"), "it's \\ é\n", [1, [2]]])
def test_variables_get_the_values_that_guild_gives_them(tmp_path, text, value):
    (script := tmp_path / "train.py").write_text(text if type(value) is float else "lr = 1")
    guilds = python_util.exec_script(str(script), {"lr": value})["lr"]
    variables.set_in(script, {"lr": value}, re.compile("(no secret)"))
    exec(script.read_text(), plain := {})
    assert plain["lr"] == guilds


def test_the_project_is_linked_but_for_what_a_training_writes(tmp_path):
    project, source = tmp_path / "project", tmp_path / "source"
    for name in ("data/a.csv", "big/x", "out/epoch-9.pt", "model.pt", ".env"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).touch()
    source.mkdir()
    copying.link_project(project, source, ["data/cache", "out/epoch-5.pt", "model.pt"], source)
    links = {str(path.relative_to(source)) for path in source.rglob("*") if path.is_symlink()}
    assert links == {"data/a.csv", "big"}


def test_secrets_are_masked_where_that_damages_nothing(tmp_path):
    (run := tmp_path / "run").mkdir()
    (run / "args.json").write_text('{"password": "open", "vocabulary": ["open"], "a": "k3y-123"}')
    (run / "model.pt").write_bytes(b"\0k3y-123")
    copier = copying.Copier(run, {"open": "password", "k3y-123": "api_key"})
    copier.copy(run, copy := tmp_path / "copy")
    masked = '{"password": "***", "vocabulary": ["open"], "a": "***"}'
    assert (copy / "args.json").read_text() == masked
    assert copier.unmasked == [copy / "model.pt"]


@pytest.fixture
def stored(home):
    with tarfile.open(REPOSITORY / "tests/fixtures/format-1.tar.gz") as archive:
        archive.extractall(home)
    (home / "exports").mkdir()
    return home / "exports"


def test_a_search_of_the_first_release(stored):
    export.carry_out(None, {"dest": str(stored)})
    assert {"flags.yml", "train.sh", "source"} <= {path.name for path in stored.iterdir()}


def test_a_failure_leaves_nothing(stored, monkeypatch):
    def fail(*_args):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(shutil, "copy2", fail)
    with pytest.raises(UsageError, match=r"nothing was exported.*No space"):
        export.carry_out(None, {"dest": str(stored / "model")})
    assert not list(stored.iterdir())
