"""Tune's schedulers, driven through the part of Tune's controller that the plugin provides."""

import math

import pytest

from guild_raytune.algorithms import factory
from guild_raytune.algorithms.history import Entry, History
from guild_raytune.algorithms.scheduler import Budget, Pause, Resize, Resume, Stop
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.results import Result
from guild_raytune.plan.plan import Plan


class Started:
    def __init__(self, count, **options):
        self.history = History(Plan({"x": "uniform[0.0:1.0]"}, given_options=options))
        _, self.scheduler = factory.build(self.history, Allocation(8))
        for position in range(count):
            self.add(position)
        while self.scheduler.on_room(Budget(), may_draw=False):
            pass

    def add(self, position):
        self.scheduler.on_add(self.history.add(Entry(position, {"x": 0.5}, has_checkpoint=True)))

    def report(self, position, step, loss, **state):
        vars(entry := self.history.own[position]).update(state)
        self.history.add_result(entry, result := Result(step, {"loss": loss}))
        return self.scheduler.on_result(entry, result, Budget())


@pytest.mark.parametrize("bad", [2, math.nan, -math.inf])
def test_asha_prunes_what_is_worse_or_not_finite(bad):
    asha, stated = Started(2, scheduler="asha"), {"lengths": {"": 10}}
    assert [asha.report(0, 1, 1, **stated), asha.report(1, 1, bad, **stated)] == [[], [Stop(1)]]


def test_hyperband_prunes_paused_trials():
    hyperband = Started(5, **{"scheduler": "hyperband", "max-steps": 3})
    first, second, third = (hyperband.report(position, 1, -position) for position in (2, 3, 4))
    assert (first, second, set(third)) == ([Pause(2)], [Pause(3)], {Stop(2), Stop(3)})


def test_pbt_copies_the_better_trial_within_the_space():
    pbt = Started(2, **{"scheduler": "pbt", "perturb-every": 1})
    assert [pbt.report(1, 1, 9), pbt.report(0, 1, 1)] == [[], []]
    clone, pause = pbt.report(1, 2, 9)
    assert (clone.position, clone.source, pause) == (1, 0, Pause(1))
    assert 0 <= clone.flags["x"] <= 1


def test_resources_go_back_when_trials_wait():
    even = Started(1, resize="even")
    assert even.report(0, 1, 1, is_at_checkpoint=False) == []
    assert even.report(0, 2, 1, is_at_checkpoint=True) == [Resize(0, Allocation(8)), Pause(0)]
    assert even.scheduler.on_room(Budget(), may_draw=True) == [Resume(0)]
    even.add(1)
    resize, pause = even.report(0, 3, 1, allocation=Allocation(8))
    assert (resize.allocation.cpus < 8, pause) == (True, Pause(0))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"resize-times": 2}, Allocation(3)),
        ({"resize-reserve": "CPU=3"}, Allocation(5)),
        ({"resize-workers": True, "cpus-per-trial": 2}, Allocation(2, workers=4)),
    ],
)
def test_the_limits_of_resizing(options, expected):
    even = Started(1, resize="even", **options)
    assert even.report(0, 1, 1, is_at_checkpoint=True)[0] == Resize(0, expected)
