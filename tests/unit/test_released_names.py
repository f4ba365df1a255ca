"""What programs and stored runs rely on. A line here is never changed or removed."""

import importlib
import pickle
import re
from importlib import metadata

import pytest
import yaml
from harness import REPOSITORY

import guild_raytune
from guild_raytune.compat.ray import versions
from guild_raytune.launch import definitions
from guild_raytune.plan.options import TABLE

OPERATIONS = "search train tuner no_rerun publish import_results check launch in_place".split()
OPTIONS = """num-cpus num-gpus cpus-per-trial gpus-per-trial max-concurrent address pass-env
pin-cpus openmp-binding gpu-placement gpu-order gpu-by resize resize-by resize-times resize-reserve
resize-workers searcher scheduler grace-period reduction-factor perturb-every max-steps time-budget
trial-timeout retries rank-by average-over prev-trials keep-checkpoints preload publish
publish-top pass-as link wind-down max-failures-in-a-row retry-failed step-budget target patience
also-minimize also-maximize require when""".split()


@pytest.mark.parametrize("name", OPERATIONS)
def test_the_modules_that_stored_commands_run(name):
    assert callable(importlib.import_module(f"guild_raytune.operations.{name}").main)


def test_a_callback_that_tune_pickled_loads():
    stored = b"cguild_raytune.native.callback\nGuildCallback\n(Vacc\nVmax\ntR."
    callback = pickle.loads(stored)
    assert type(callback) is guild_raytune.GuildCallback
    assert pickle.loads(pickle.dumps(callback)).__reduce__()[1] == ("acc", "max")


def test_the_python_names():
    names = {"GuildCallback", "allocation", "last_checkpoint", "load", "report"}
    assert names <= {*guild_raytune.__all__}
    assert all(callable(getattr(guild_raytune, name)) for name in guild_raytune.__all__)


def test_the_operations():
    names = "train command status add set confirm publish import check export".split()
    assert set(names) <= set(definitions.built_in())


def test_the_options():
    assert set(OPTIONS) <= set(TABLE)


def test_the_templates():
    templates = yaml.safe_load((REPOSITORY / "guild_raytune/templates/guild.yml").read_text())
    assert {"lightning", "script", "command", "trainable", "tuner"} <= {
        each["config"] for each in templates
    }


@pytest.mark.parametrize(
    "group",
    ["guild.plugins", "guild.models"]
    + [f"{package}.callbacks_factory" for package in ("pytorch_lightning", "lightning.pytorch")],
)
def test_the_entry_points(group):
    (entry_point,) = metadata.entry_points(group=group, name="raytune")
    assert callable(entry_point.load())


def test_the_ray_that_pip_may_install_is_one_that_the_tests_have_run():
    major, minor = versions.NEWEST.split(".")
    wanted = f"ray[tune]>={versions.OLDEST},<{major}.{int(minor) + 1}"
    assert wanted in (REPOSITORY / "pyproject.toml").read_text()
    assert f"ray=={versions.NEWEST}." in (REPOSITORY / "constraints.txt").read_text()


@pytest.mark.parametrize("name", ["ray", "optuna"])
def test_the_oldest_release_that_pip_may_install_is_tested(name):
    (least,) = re.findall(rf'"{name}\S*>=([\d.]+)', (REPOSITORY / "pyproject.toml").read_text())
    assert f"\n{name}=={least}.0" in (REPOSITORY / "constraints-oldest.txt").read_text()
