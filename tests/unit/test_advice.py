"""Advice and spreads are given where the data supports them, and nowhere else."""

import json
import math
import random
import sys
from dataclasses import replace
from types import SimpleNamespace

import fake_nvml
import pytest
from records import add_trial, new_search

import guild_raytune
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.states import State
from guild_raytune.metrics import gpu_meter
from guild_raytune.plan.plan import Plan
from guild_raytune.reporting import advice, spread
from guild_raytune.reporting.advice import resources
from guild_raytune.reporting.console import status

pytestmark = pytest.mark.usefixtures("home")


def planned(flags, members=1, **options):
    search = new_search(members=members)
    plan = Plan(flags, given_options=options)
    search.data, search.plan = replace(search.data, space=plan.describe_space()), plan
    search.save()
    return search


def advised(curve, count=30, **options):
    search = planned({"lr": "loguniform[1e-4:1e-1]", "width": "uniform[2.0:3.0]"}, **options)
    for flags in (search.plan.space.sample(0, n) for n in range(count)):
        add_trial(search, flags, curve(math.log10(flags["lr"]), flags["width"]))
    return advice.of(search)


def test_a_healthy_search_gets_none():
    def curve(lr, width):
        return [(lr + 2.5) ** 2 + 6 * (width - 2.5) ** 2 + 1 / step for step in range(1, 9)]

    assert advised(curve) == []


def test_the_edge_of_a_range_and_a_flag_without_effect():
    edge, effect = advised(lambda lr, _width: [-lr])
    assert "lr lie at the high end" in edge
    assert edge.endswith(" lr='loguniform[0.0001:1.0]' -m 60")
    assert effect.startswith("width made no difference")
    assert advised(lambda lr, _width: [-lr], count=5) == []


@pytest.mark.parametrize(
    ("flag", "sign", "wider"),
    [
        ("uniform[0.2:0.6]", 1, "uniform[0.02:0.6]"),
        ("uniform[0.2:0.7]", -1, "uniform[0.2:1.0]"),
        ("logint[8:64]", -1, "logint[8:256]"),
        ("randint[4:12]", 1, "randint[1:12]"),
        ("quniform[20:100:10]", -1, "quniform[20:180:10]"),
        ("choice[16:32:64]", 1, "choice[8:16:32:64]"),
        ([0.1, 0.3, 0.9], -1, "[0.1,0.3,0.9,0.95]"),
    ],
)
def test_the_wider_range_is_of_the_same_kind(flag, sign, wider):
    search = planned({"x": flag, "y": "uniform[0.0:1.0]"}, **{"step-budget": 100})
    for flags in (search.plan.space.sample(0, n) for n in range(40)):
        add_trial(search, flags, [sign * flags["x"]])
    assert advice.of(search)[0].endswith(f" x='{wider}' -Fo step-budget=200")


def test_early_steps_that_mislead():
    def curve(lr, width):
        return [sign * ((lr + 2.5) ** 2 + 6 * (width - 2.5) ** 2) for sign in (-1, -1, 1, 1)]

    (text,) = advised(curve, count=12, scheduler="asha")
    assert "step 1 did not predict" in text
    assert "grace-period=3" in text


@pytest.mark.parametrize(("gap", "is_noise"), [(0.003, True), (0.2, False)])
def test_a_lead_within_the_noise_of_the_curves(gap, is_noise):
    search, rng = planned({"x": [0, 1]}), random.Random(0)
    for x in (0, 1):
        add_trial(search, {"x": x}, [x * gap + rng.gauss(0, 0.01) for _ in range(11)] + [x * gap])
    assert ["raytune:confirm" in text for text in advice.of(search)] == [True] * is_noise


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ([1.1, 2.11, 3.09], "can be told from the next: it is ahead by 0.1, give or take 0.025"),
        ([2.1, 1.1, 3.1], "cannot be told from the next: it is ahead by 0.1, give or take 2.5"),
    ],
)
def test_the_spread_over_seeds(second, expected):
    search = planned({"x": [0, 1], "seed": [0, 1, 2]}, 3, **{"average-over": "seed"})
    for x, values in enumerate([[1, 2, 3], second]):
        for seed, value in enumerate(values):
            add_trial(search, {"x": x, "seed": seed}, [value], position=x)
    assert spread.of(search)[0].cells == ("2", "1", "-0.4841 to 4.484")
    assert expected in " ".join(spread.conclusions(search))


@pytest.mark.parametrize(
    ("options", "measured", "expected"),
    [
        ({"cpus-per-trial": 8}, {"cpus_used": 1}, "cpus-per-trial=1.25"),
        ({"cpus-per-trial": 8}, {"cpus_used": 1, "seconds": 2}, None),
        ({}, {"cpus_used": 0.95}, None),
        ({}, {"cpus_used": 0.3, "cpu_wait": 0.7}, "70% of their time waiting"),
        ({"gpus-per-trial": 1}, {"cpus_used": 0.5, "gpu_util": 12}, "gpus-per-trial=0.5"),
        ({"gpus-per-trial": 1}, {"cpus_used": 1, "gpu_util": 12}, "raise cpus-per-trial"),
        ({"gpus-per-trial": 1}, {"cpus_used": 1, "gpu_util": 90}, None),
    ],
)
def test_resources(options, measured, expected):
    metrics = {f"sys/{name}": value for name, value in ({"seconds": 60} | measured).items()}
    found = resources.advice(
        Plan({}, given_options=options), [SimpleNamespace(metrics=metrics)] * 2
    )
    assert [expected in text for text in found] == [True] * bool(expected)


@pytest.mark.parametrize(
    ("share", "pid", "expected"),
    [(1, 7, (300, 80)), (1, 9, (80,)), (0.5, 7, (300, 30)), (0.5, 9, ())],
)
def test_a_shared_gpu_counts_only_with_the_trials_own_processes(monkeypatch, share, pid, expected):
    monkeypatch.setitem(sys.modules, "pynvml", fake_nvml)
    monkeypatch.setattr(gpu_meter, "_nvml", gpu_meter._nvml.__wrapped__)
    meter = gpu_meter.GpuMeter(Allocation(gpus=share, devices=("1",)))
    meter.sample({pid})
    assert tuple(meter.values.values()) == pytest.approx(expected)


def test_status_and_frames_of_a_search_that_died():
    search = planned({"value": [1, 2, 3], "text": ["x" * 200]})
    for value, state in ((1, State.COMPLETED), (2, State.FAILED), (3, None)):
        add_trial(search, {"value": value, "text": "x" * 200}, [9, value], state).save()
    data = json.loads(json.dumps(status.collect(search, 3000), allow_nan=False))
    assert data["trials"] == {"completed": 1, "failed": 1, "interrupted": 1}
    assert [each["value"] for each in data["leaders"]] == [1]
    assert max(map(len, status.lines(data))) <= 80
    loaded = guild_raytune.load(search.run.short_id)
    assert loaded.trials["flag.value"].tolist() == loaded.trials["loss"].tolist() == [1, 2, 3]
    assert loaded.trials["best"].tolist() == [True, False, False]
    assert loaded.history[loaded.history.trial == loaded.best.id].value.tolist() == [9, 1]
    assert (loaded.best.value, loaded.best.checkpoint) == (1, None)
