"""`prev-trials` with the id of a search, on the simulated executor."""

import math
import statistics

import pytest
from simulation import Script, Search

from guild_raytune.core.results import Result
from guild_raytune.core.states import State
from guild_raytune.plan.plan import Plan
from guild_raytune.search.resume import EarlierPoint

UNIT = "uniform[0.0:1.0]"
FLAGS = {"x": UNIT, "y": UNIT, "z": UNIT}


def bowl(centre, scale=1):
    def metrics(flags, step):
        return {"loss": scale * (math.dist([flags[name] for name in FLAGS], centre) + 0.1 / step)}

    return metrics


def earlier(metrics, flags=FLAGS, count=40, steps=8):
    space = Plan(flags).space
    for point in (space.sample("earlier", n) for n in range(1, count + 1)):
        curve = [metrics(point, step)["loss"] for step in range(1, steps + 1)]
        yield EarlierPoint(point, curve, Result(steps, {"loss": curve[-1]}), State.COMPLETED)


def search(metrics, points, flags=FLAGS, steps=8, **options):
    options = {"searcher": "auto", "prev_trials": "1a2b", "num_cpus": 1} | options
    return Search(flags, Script(steps, metrics=metrics), **options).run(points=list(points))


def test_another_scale_does_not_matter():
    def tried(scale):
        points = earlier(bowl((0.9, 0.1, 0.8), scale))
        return [run.flags for run in search(bowl((0.85, 0.15, 0.8)), points, count=13).trials]

    assert tried(1024) == tried(1)
    distances = [math.dist(flags.values(), (0.85, 0.15, 0.8)) for flags in tried(1)]
    assert statistics.median(distances) < 0.35


def test_results_that_mislead_are_left_behind():
    found = search(bowl((0.1, 0.9, 0.2)), earlier(bowl((0.9, 0.1, 0.8))), count=20)
    distances = [math.dist(run.flags.values(), (0.1, 0.9, 0.2)) for run in found.trials]
    assert distances[1] > 1
    assert statistics.median(distances[-7:]) < 0.3


@pytest.mark.parametrize("searcher", ["auto", "optuna", "hyperopt"])
def test_the_best_runs_again_within_the_new_ranges(searcher):
    points = list(earlier(bowl((0.9, 0.1, 0.8))))
    best = min(points, key=lambda each: each.curve[-1]).flags
    flags = {"x": "uniform[0.0:0.5]", "y": UNIT, "z": [0, 1], "new": ["a", "b"]}
    found = search(bowl((0.9, 0.1, 0.8)), points, flags, count=8, searcher=searcher)
    assert (0.5, best["y"], 1) in [tuple(run.flags[n] for n in FLAGS) for run in found.trials[:2]]
    assert all(run.flags["x"] <= 0.5 for run in found.trials)


@pytest.mark.parametrize("scheduler", ["auto", "asha", "median"])
def test_it_does_not_prune_where_the_earlier_winners_were_still_behind(scheduler):
    def late(flags, step):
        return {"loss": 2 + flags["x"] if step < 10 else 1 - flags["x"]}

    def steps_of_pruned(points):
        found = search(late, points, {"x": UNIT}, 16, count=12, scheduler=scheduler, num_cpus=4)
        return [run.data.steps for run in found.trials if run.state == "pruned"]

    assert min(steps_of_pruned([])) < 10
    assert min(steps_of_pruned(earlier(late, {"x": UNIT}, steps=16)), default=16) >= 10
