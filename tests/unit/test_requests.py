"""What `raytune:add`, `raytune:set` and `raytune:confirm` accept, and what the controller does."""

import pytest
from simulation import Search

from guild_raytune.core.errors import UsageError
from guild_raytune.plan import additions, confirmation, rules
from guild_raytune.plan.plan import Plan
from guild_raytune.search import notifications as told
from guild_raytune.search.commands import Add

UNIT = "uniform[0.0:1.0]"
PLAN = Plan(
    {"x": UNIT, "n": "randint[1:9]", "kind": ["a", "b"], "beta": UNIT, "fold": [0, 1], "steps": 5},
    given_options={
        "when": "beta:kind=b",
        "average-over": "fold",
        "searcher": "auto",
        "patience": 9,
    },
    defaults={"n": 4, "kind": "a", "beta": 0.9, "fold": 0},
)


def after_trials(search, count, act):
    def listener(notification):
        if isinstance(notification, told.TrialCreated) and len(search.trials) == count:
            act()

    return listener


@pytest.mark.parametrize("searcher", ["random", "auto", "optuna", "hyperopt"])
def test_an_added_configuration_runs_next_and_only_once(searcher):
    search = Search({"x": UNIT}, count=4, num_cpus=1, searcher=searcher, scheduler="fifo")
    search.run(after_trials(search, 2, lambda: search.commands.put(Add(-1, {"x": 0.125}))))
    search.commands.put(Add(-1, {"x": 0.125}))
    assert [run.flags["x"] == 0.125 for run in search.run().trials] == [0, 0, 1, 0, 0]


@pytest.mark.parametrize(("count", "expected"), [(1, 2), (6, 6)])
def test_the_number_of_trials_can_be_changed(count, expected):
    search = Search({"x": UNIT}, count=3, num_cpus=1)
    search.run(
        after_trials(
            search, 2, lambda: search.plan.become(search.plan.after_set({"max-trials": count}))
        )
    )
    assert [run.state for run in search.trials] == ["completed"] * expected


def test_with_no_concurrency_it_finishes_what_runs_and_waits():
    search = Search({"x": UNIT}, count=5, num_cpus=4, max_concurrent=1)

    def allow(most):
        search.plan.become(search.plan.after_set({"max-concurrent": most}))

    def later(notification):
        if isinstance(notification, told.Tick) and search.clock.now == 50:
            assert [run.state for run in search.trials] == ["completed"]
            allow(4)

    search.run(after_trials(search, 1, lambda: allow(0)), later)
    assert (len(search.trials), search.executor.most_at_once) == (5, 4)
    assert search.clock.now > 50


def test_flags_that_are_left_out_take_their_defaults():
    found = additions.configuration(PLAN, {"x": 1}, list(PLAN.flags))
    assert repr(sorted(found.items())) == "[('kind', 'a'), ('n', 4), ('steps', 5), ('x', 1.0)]"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "give the flags"),
        ({"kinds": "a"}, "Did you mean 'kind'"),
        ({"x": [1, 2]}, "one value"),
        ({"x": UNIT}, "one value"),
        ({"x": "high"}, "must be a number"),
        ({"n": 1.5}, "whole number"),
        ({"fold": 1}, "every value of fold"),
        ({"beta": 0.5}, "only when kind=b"),
    ],
)
def test_a_configuration_is_checked(given, message):
    with pytest.raises(UsageError, match=message):
        additions.configuration(PLAN, given, list(PLAN.flags))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "give a flag a range"),
        ({"scheduler": "asha"}, "cannot be set"),
        ({"max_trials": 0}, "1 or more"),
        ({"max-trials": "many"}, "whole number"),
        ({"time-budget": "soon"}, "a time above zero"),
    ],
)
def test_a_setting_is_checked(given, message):
    with pytest.raises(UsageError, match=message):
        additions.settings(PLAN, given)


def test_a_confirmation_runs_each_leader_in_full_with_each_value():
    shared = {"n": 2, "steps": 5, "sizes": [8, 8]}
    leaders = [shared | {"x": 0.5, "kind": "a"}, shared | {"x": 0.1, "kind": "b", "beta": 0.3}]
    plan = confirmation.plan(PLAN, "f" * 32, leaders, "fold", [7, 8])
    rules.check(plan)
    search = Search(plan.flags, **plan.given_options)
    search.rows = plan.rows
    assert [run.flags for run in search.run().trials] == [
        leader | {"fold": fold} for leader in leaders for fold in (7, 8)
    ]
    assert plan.given_options == {"average-over": "fold"}


def test_a_confirmation_of_a_search_over_folds_runs_each_fold_with_each_seed():
    leader = {"n": 2, "steps": 5, "x": 0.5, "kind": "a"}
    plan = confirmation.plan(PLAN, "f" * 32, [leader], "seed", [7, 8])
    rules.check(plan)
    assert [plan.space.point_at(0) | member for member in plan.members] == [
        leader | {"seed": seed, "fold": fold} for seed in (7, 8) for fold in (0, 1)
    ]
