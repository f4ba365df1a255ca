"""An integration is one file in its folder."""

import importlib
import sys

import pytest

from guild_raytune import integrations

INTEGRATION = """
from guild_raytune.compat import patching

PRELOAD = {"toy": ("toy.extras",)}
HOOKS = {"toy": lambda toy: patching.wrap(toy, "log", lambda log, x: ["ours", log(x)])}
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    (tmp_path / "ours").mkdir()
    (tmp_path / "ours/toy.py").write_text(INTEGRATION)
    monkeypatch.setattr(integrations, "__path__", [str(tmp_path / "ours")])
    monkeypatch.setenv("RUN_DIR", str(tmp_path))
    monkeypatch.setenv("GUILD_PLUGINS", "cpu,raytune")
    monkeypatch.syspath_prepend(tmp_path)

    def with_library(source):
        (tmp_path / "toy.py").write_text(source)
        integrations.install.__wrapped__()
        assert "toy" not in sys.modules
        return importlib.import_module("toy")

    yield with_library
    for name in ("toy", "guild_raytune.integrations.toy"):
        sys.modules.pop(name, None)


def test_it_is_attached_when_the_script_imports_its_library(install):
    assert install("def log(x): return x").log(1) == ["ours", 1]
    assert integrations.preloads.__wrapped__() == {"toy": ("toy.extras",)}


def test_it_is_not_attached_outside_our_runs(install, monkeypatch):
    monkeypatch.setenv("GUILD_PLUGINS", "cpu")
    assert install("def log(x): return x").log(1) == 1


def test_a_library_that_has_changed_gives_one_warning(install, capsys):
    assert install("def record(x): return x").record(1) == 1
    assert capsys.readouterr().err.count("Warning: this version of toy") == 1
