"""A space can change, and the earlier trials still teach and can still win."""

import pytest
from simulation import Script, Search

from guild_raytune.core.errors import UsageError
from guild_raytune.plan import additions
from guild_raytune.plan.plan import Plan
from guild_raytune.search import notifications as told

BOWL = Script(1, metrics=lambda f, _: {"loss": (f["x"] - 1.5) ** 2 + (f.get("y", 0) - 3) ** 2})


def changed_at(ended, flags, settings, **options):
    search = Search(flags, BOWL, num_cpus=1, **options)

    def listener(notification):
        if isinstance(notification, told.TrialEnded) and len(search.trials) == ended:
            search.plan.become(search.plan.after_set(additions.settings(search.plan, settings)))

    return search.run(listener)


@pytest.mark.parametrize("searcher", ["random", "auto", "optuna"])
def test_a_wider_range_and_a_new_flag_are_searched(searcher):
    flags, wider = {"x": "uniform[0.0:1.0]", "y": 0.0}, {"x": "[0.0:2.0]", "y": "[0:4]"}
    search = changed_at(6, flags, wider, count=25, searcher=searcher)
    assert len(search.trials) == 25
    assert all(run.flags["x"] <= 1 and run.flags["y"] == 0 for run in search.trials[:6])
    assert max(run.flags["x"] for run in search.trials) > 1
    assert type(search.best.flags["y"]) is float
    assert 2 < search.best.flags["y"] <= 4


def test_trials_beyond_a_narrower_range_still_teach_and_win():
    search = changed_at(
        12, {"x": "uniform[1.0:3.0]"}, {"x": "uniform[0.0:1.0]"}, count=15, searcher="auto"
    )
    later = [run.flags["x"] for run in search.trials[12:]]
    assert 0.9 < max(later) <= 1
    assert search.best.flags["x"] > 1
    assert len(search.searcher._points) >= 14


@pytest.mark.parametrize(
    ("settings", "added"),
    [
        ({"x": [0, 1, 2, 3]}, [(0, 0), (3, 0)]),
        ({"x": [2, 5]}, [(5, 0)]),
        ({"y": [0, 1]}, [(1, 1), (2, 1)]),
        ({"x": 2, "y": [0, 1]}, [(2, 1)]),
    ],
)
def test_a_grid_runs_only_its_new_points(settings, added):
    search = changed_at(2, {"x": [1, 2], "y": 0}, settings)
    assert [(run.flags["x"], run.flags["y"]) for run in search.trials] == [(1, 0), (2, 0), *added]


@pytest.mark.parametrize(
    ("options", "settings", "message"),
    [
        ({}, {"epochs": 20}, "flag epochs was 10, and is now 20"),
        ({"average-over": "fold"}, {"fold": [0, 1, 2]}, "flag fold was"),
        ({"scheduler": "pbt"}, {"x": "uniform[0.0:2.0]"}, "give the new range to"),
        ({}, {"x": "uniform[2:1]"}, "must be below"),
    ],
)
def test_a_change_that_would_spoil_the_comparison_is_refused(options, settings, message):
    plan = Plan({"x": "uniform[0.0:1.0]", "epochs": 10, "fold": [0, 1]}, given_options=options)
    with pytest.raises(UsageError, match=message):
        additions.settings(plan, settings)


def test_a_new_flag_must_be_the_scripts_and_has_had_its_default():
    plan = Plan({"x": [1, 2]}, unset={"model.hidden": 16})
    with pytest.raises(UsageError, match=r"no flag 'model.hiden'. Did you mean 'model.hidden'"):
        additions.settings(plan, {"model.hiden": [8, 16]})
    wider = plan.after_set(additions.settings(plan, {"model.hidden": [8, 16]}))
    assert wider.counts(0, {"x": 1})


@pytest.mark.parametrize("searcher", ["random", "optuna"])
def test_a_budget_is_spent_with_any_searcher(searcher):
    search = Search({"x": "uniform[0.0:1.0]"}, BOWL, step_budget=30, searcher=searcher).run()
    assert len(search.trials) == 30


def test_a_search_of_an_earlier_release_keeps_its_number_of_trials():
    stored = {"flags": {"x": "uniform[0.0:1.0]"}, "given_options": {"time-budget": "2h"}}
    assert Plan.load(stored).configurations == 20
