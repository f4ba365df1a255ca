"""Tune's schedulers, driven through the part of Tune's controller that the plugin provides."""

import math

import pytest

from guild_raytune.algorithms import tune_schedulers
from guild_raytune.algorithms.scheduler import Decision
from guild_raytune.core.events import Allocation
from guild_raytune.core.results import Result
from guild_raytune.search.plan import Plan


def report(scheduler, position, step, loss, at_checkpoint=False):
    return scheduler.on_result(position, Result(step, {"loss": loss}), at_checkpoint)


def started(count, **options):
    plan = Plan({"x": "uniform[0.0:1.0]"}, given_options=options)
    made = tune_schedulers.build(plan, Allocation(8))
    for position in range(count):
        made.on_add(position, {"x": 0.5})
        made.on_start(position)
        made.on_checkpoint(position)
    return made


@pytest.mark.parametrize("bad", [2, math.nan, -math.inf])
def test_asha_prunes_what_is_worse_or_not_finite(bad):
    asha = started(2, scheduler="asha")
    assert [report(asha, 0, 1, 1), report(asha, 1, 1, bad)] == [Decision.CONTINUE, Decision.STOP]


def test_hyperband_prunes_paused_trials():
    hyperband = started(5, **{"scheduler": "hyperband", "max-steps": 3})
    decisions = [report(hyperband, position, 1, -position) for position in (2, 3, 4)]
    assert decisions == [Decision.PAUSE, Decision.PAUSE, Decision.CONTINUE]
    assert sorted(iter(hyperband.pop_stopped, None)) == [2, 3]


def test_pbt_copies_the_better_trial_within_the_space():
    pbt = started(2, **{"scheduler": "pbt", "perturb-every": 1})
    decisions = [report(pbt, 1, 1, 9), report(pbt, 0, 1, 1), report(pbt, 1, 2, 9)]
    assert decisions == [Decision.CONTINUE, Decision.CONTINUE, Decision.PAUSE]
    assert pbt.exploit(1).source == 0
    assert 0 <= pbt.exploit(1).flags["x"] <= 1


def test_resources_go_back_when_trials_wait():
    even = started(1, resize="even")
    assert report(even, 0, 1, 1, at_checkpoint=False) == Decision.CONTINUE
    assert report(even, 0, 2, 1, at_checkpoint=True) == Decision.PAUSE
    assert even.request(0) == Allocation(8)
    even.on_start(0, Allocation(8))
    even.on_add(1, {"x": 0.5})
    assert report(even, 0, 3, 1, at_checkpoint=True) == Decision.PAUSE
    assert even.request(0).cpus < 8


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"resize-times": 2}, Allocation(3)),
        ({"resize-reserve": "CPU=3"}, Allocation(5)),
        ({"resize-workers": True, "cpus-per-trial": 2}, Allocation(2, workers=4)),
    ],
)
def test_the_limits_of_resizing(options, expected):
    even = started(1, resize="even", **options)
    report(even, 0, 1, 1, at_checkpoint=True)
    assert even.request(0) == expected
