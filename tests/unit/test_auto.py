"""`searcher=auto`, `scheduler=auto` and the stopping rules, on the simulated executor."""

import math
import statistics

import pytest
from simulation import Script, Search

from guild_raytune.core.events import Ended
from guild_raytune.core.results import Result
from guild_raytune.core.states import State
from guild_raytune.plan.plan import Plan
from guild_raytune.search import notifications as told
from guild_raytune.search.commands import Interrupt
from guild_raytune.search.resume import EarlierPoint

UNIT = "uniform[0.0:1.0]"


def bowl(flags, step):
    return {"loss": (flags["x"] - 0.3) ** 2 + (flags["y"] - 0.7) ** 2 + 0.1 / step}


def auto(metrics=bowl, steps=12, flags=None, **options):
    flags = flags or {"x": UNIT, "y": UNIT}
    return Search(flags, Script(steps, metrics=metrics), **{"searcher": "auto"} | options)


def distance(run):
    return math.dist((run.flags["x"], run.flags["y"]), (0.3, 0.7))


def total_steps(search):
    return sum(run.data.steps for run in search.trials)


def test_a_budget_alone_ends_it_with_a_fully_trained_winner():
    search = auto(step_budget=200).run()
    assert search.controller.limit == "step-budget"
    assert 180 <= total_steps(search) <= 200
    assert len(search.trials) > 200 / 12
    assert (search.best.state, search.best.data.steps) == ("completed", 12)
    assert distance(search.best) < 0.1


def test_near_the_end_of_its_time_it_starts_no_trial_that_could_not_finish():
    search = auto(time_budget=70).run()
    assert search.controller.limit == "time-budget"
    assert max(run.data.attempts[0]["started"] for run in search.trials) <= 70 - 12
    assert search.best.data.steps == 12


@pytest.mark.parametrize("seed", range(8))
def test_a_warm_up_that_ranks_trials_backwards_does_not_decide(seed):
    def warm_up(flags, step):
        return bowl(flags, step) if step > 3 else {"loss": 5 - 0.01 * bowl(flags, step)["loss"]}

    assert distance(auto(warm_up, step_budget=240, seed=seed).run().best) < 0.15


def test_one_report_a_trial_with_integers_choices_and_a_region_that_fails():
    def metrics(flags, _step):
        off = abs(math.log10(flags["lr"]) + 3) + abs(flags["depth"] - 4) / 4
        return {"loss": off + (flags["kind"] != "b")}

    flags = {"lr": "loguniform[1e-6:1]", "depth": "randint[1:9]", "kind": ["a", "b", "c"]}
    search = auto(metrics, 1, flags, count=35)
    search.script.fault = lambda trial, _: Ended(1) if trial.flags["lr"] > 0.01 else None
    search.run()
    assert search.best.data.progress.last < 0.4
    assert [run.state for run in search.trials[15:]].count("failed") <= 4


def test_the_scripts_defaults_come_first_where_they_lie_in_the_space():
    search = auto(count=1)
    search.defaults = {"x": 0.25, "y": 7}
    assert search.run().trials[0].flags == {"x": 0.25, "y": 0.5}


@pytest.mark.parametrize("searcher", ["auto", "optuna", "random"])
def test_no_point_is_repeated_while_another_is_left(searcher):
    flags = {"x": "randint[1:4]", "y": "randint[0:2]"}
    search = auto(flags=flags, steps=1, count=12, searcher=searcher).run()
    assert len({(run.flags["x"], run.flags["y"]) for run in search.trials}) == 12


@pytest.mark.parametrize(("scheduler", "expected"), [("fifo", 0), ("asha", 16)])
def test_optuna_draws_most_points_at_random_only_where_poor_ones_are_pruned(scheduler, expected):
    search = auto(steps=3, count=20, searcher="optuna", scheduler=scheduler).run()
    space, seed = search.plan.space, search.plan.seed
    drawn = [run.flags == space.sample(seed, run.data.position) for run in search.trials]
    assert sum(drawn) == expected


def test_it_stops_when_a_finite_space_is_used_up():
    search = auto(flags={"x": [0, 1, 2], "y": [0, 1]}, step_budget=9999).run()
    assert (len(search.trials), search.controller.limit) == (6, None)


def test_a_seed_repeats_it_with_one_worker():
    def points(seed):
        return [run.flags for run in auto(count=9, seed=seed, num_cpus=1).run().trials]

    assert points(1) == points(1) != points(2)


def test_it_resumes_within_the_same_budget():
    search = auto(step_budget=150)

    def interrupt(notification):
        if isinstance(notification, told.TrialCreated) and len(search.trials) == 9:
            search.commands.put(Interrupt())

    search.run(interrupt)
    assert len(search.trials) < 12
    search.run()
    assert total_steps(search) <= 150
    assert len({tuple(run.flags.values()) for run in search.trials}) == len(search.trials) > 12
    assert search.best.data.steps == 12


def test_it_learns_from_another_search():
    space = Plan({"x": UNIT, "y": UNIT}).space
    points = [
        EarlierPoint(flags, [bowl(flags, n)["loss"] for n in range(1, 13)], final, State.COMPLETED)
        for flags in (space.sample("earlier", n) for n in range(30))
        for final in [Result(12, bowl(flags, 12))]
    ]
    search = auto(count=4).run(points=points)
    assert statistics.median(map(distance, search.trials[1:])) < 0.15


def test_an_attempt_that_ends_as_the_clock_starts_takes_no_time():
    faults = iter([Ended(1)])
    script = Script(3, durations=lambda _: [0, 1, 1], fault=lambda *_: next(faults, None))
    search = Search({"x": [1]}, script, count=1, searcher="auto", retries=1).run()
    assert [each["ended"] for each in search.best.data.attempts] == [0, 2]
    assert search.history.entries[0].final.seconds == 2


def test_a_target_ends_the_search_once_a_completed_trial_reaches_it():
    search = Search({"x": [5, 4, 1, 0, 9]}, num_cpus=1, target=1.5).run()
    assert (search.controller.limit, search.best.flags["x"]) == ("target", 1)
    assert 9 not in search.by("x")


def test_patience_counts_configurations_without_a_better_winner():
    search = Search({"x": [5, 6, 4, 7, 8, 0]}, num_cpus=1, patience=2).run()
    assert (search.controller.limit, list(search.by("x"))) == ("patience", [5, 6, 4, 7, 8])


def test_a_step_budget_cuts_a_grid_short_and_a_larger_one_goes_on():
    search = Search({"x": [1, 2, 3, 4]}, num_cpus=1, step_budget=7).run()
    assert search.steps() == {1: 3, 2: 3, 3: 1}
    search.options["step-budget"] = 99
    assert set(search.run().states().values()) == {"completed"}


def test_median_stops_what_is_behind_the_others():
    search = Search({"x": [1, 2, 3, 9, 0]}, num_cpus=1, scheduler="median").run()
    assert search.steps() == {1: 3, 2: 3, 3: 3, 9: 1, 0: 3}
