"""Several objectives, requirements and conditional flags."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulation import Script, Search

from guild_raytune.core.errors import UsageError
from guild_raytune.plan import conditions
from guild_raytune.plan.goals import Requirement, parse_requirements
from guild_raytune.search import ranking

UNIT = "uniform[0.0:1.0]"
NAMES = st.text("abz/_1", min_size=1, max_size=5)


def trade_off(flags, step):
    """The front is where y is 0."""
    waste = flags.get("y", 0)
    return {"loss": 1 - flags["x"] + waste + 1 / step, "cost": flags["x"] + waste}


def searched(flags, **options):
    return Search(flags, Script(6, metrics=trade_off), **options).run()


def front(search):
    return [each.trials[0].flags for each in ranking.front(search.scores, search.plan.goals)]


@pytest.mark.parametrize("scheduler", ["fifo", "asha", "median", "auto"])
def test_no_scheduler_drops_a_point_of_the_front(scheduler):
    flags = {"y": [0, 2], "x": [1, 0.75, 0.5, 0.25, 0]}
    search = searched(flags, also_minimize="cost", scheduler=scheduler, num_cpus=1)
    assert front(search) == [{"x": x, "y": 0} for x in flags["x"]]
    assert search.best.flags == {"x": 1, "y": 0}
    assert any(run.state == "pruned" for run in search.trials) == (scheduler != "fifo")


@pytest.mark.parametrize("searcher", ["auto", "optuna"])
def test_searchers_spread_along_the_front(searcher):
    search = searched({"x": UNIT, "y": UNIT}, also_minimize="cost", searcher=searcher, count=35)
    near = [flags["x"] for flags in front(search) if flags["y"] < 0.15]
    assert max(near) - min(near) > 0.5


@pytest.mark.parametrize("searcher", ["auto", "optuna"])
def test_searchers_steer_towards_what_is_feasible(searcher):
    search = searched({"x": UNIT}, require="cost<0.2", searcher=searcher, count=25)
    assert 0.15 < search.best.flags["x"] < 0.2
    assert sum(run.flags["x"] < 0.3 for run in search.trials[12:]) >= 9


def test_a_trial_that_misses_or_lacks_a_requirement_cannot_win():
    def metrics(flags, _step):
        return {"loss": flags["x"]} | {2: {"cost": 9}, 3: {"cost": math.nan}, 4: {"cost": 1}}.get(
            flags["x"], {}
        )

    search = Search({"x": [1, 2, 3, 4]}, Script(metrics=metrics), require="cost<5").run()
    assert search.best.flags["x"] == 4
    search.options["require"] = "cost<1"
    assert search.run().best is None
    assert search.scores[0].trials[0].flags["x"] == 4  # the nearest


def test_a_requirement_that_training_brings_within_reach_prunes_no_trial():
    def metrics(flags, step):
        accuracy = 1 - math.exp(-step / (1 if flags["size"] > 1 else 4))
        return {"loss": 1 / step + flags["size"], "size": flags["size"], "accuracy": accuracy}

    script = Script(20, metrics=metrics, counters=lambda _, step: (("step", step), ("of", 20)))
    options = {"require": "size<=1,accuracy>=0.95", "scheduler": "auto", "num_cpus": 1}
    runs = Search({"size": [1.1, 0.9, 5.5]}, script, **options).run().by("size")
    assert (runs[0.9].state, runs[5.5].state) == ("completed", "pruned")


def test_a_further_objective_breaks_a_tie_so_that_the_winner_is_on_the_front():
    script = Script(3, metrics=lambda flags, step: {"loss": 0, "cost": flags["x"]})
    search = Search({"x": [3, 1, 2]}, script, also_minimize="cost").run()
    assert [search.best.flags] == front(search) == [{"x": 1}]


def test_the_means_of_average_over_make_the_front():
    search = searched({"x": [0, 1], "y": [0, 2]}, also_minimize="cost", average_over="y")
    assert [each.metrics["cost"] for each in ranking.front(search.scores, search.plan.goals)] == [
        2,
        1,
    ]


@given(
    st.lists(
        st.tuples(NAMES, st.sampled_from(["<", "<=", ">", ">="]), st.integers(-999, 999)),
        min_size=1,
    )
)
def test_requirements_are_read_as_they_are_written(parts):
    wanted = tuple(Requirement(name, sign, bound / 8) for name, sign, bound in parts)
    assert parse_requirements(", ".join(map(str, wanted))) == wanted


@pytest.mark.parametrize(
    "text", ["", "a", "a=1", "a<b", "1<a<2", "a<1 or b<2", "exit()<1", "a<1e999"]
)
def test_anything_else_is_no_requirement(text):
    with pytest.raises(ValueError, match="comparisons of a metric"):
        parse_requirements(text)


@given(st.dictionaries(NAMES, st.tuples(NAMES, st.lists(NAMES, min_size=1)), min_size=1))
def test_conditions_mean_the_same_as_text_and_as_a_mapping(rules):
    text = ";".join(f"{flag}:{parent}={','.join(of)}" for flag, (parent, of) in rules.items())
    mapping = {flag: {parent: of} for flag, (parent, of) in rules.items()}
    assert conditions.parse(text) == conditions.parse(mapping)


NESTED = {"x": 0, "opt": ["sgd", "adam"], "momentum": [0, 0.9], "nesterov": [True, False]}
WHEN = "nesterov:momentum=0.9;momentum:opt=sgd"


@pytest.mark.parametrize("searcher", ["random", "auto", "optuna", "hyperopt"])
def test_a_flag_that_does_not_apply_is_neither_given_nor_multiplied_by(searcher):
    found = [run.flags for run in searched(NESTED, when=WHEN, searcher=searcher).trials]
    assert sorted(found, key=lambda flags: (len(flags), flags.get("nesterov"))) == [
        {"x": 0, "opt": "adam"},
        {"x": 0, "opt": "sgd", "momentum": 0},
        {"x": 0, "opt": "sgd", "momentum": 0.9, "nesterov": False},
        {"x": 0, "opt": "sgd", "momentum": 0.9, "nesterov": True},
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"when": "opt:momentum=0;momentum:opt=sgd"}, "has a cycle"),
        ({"when": "momentun:opt=sgd"}, "Did you mean 'momentum'"),
        ({"when": "momentum:opt=lion"}, "asks for opt=lion"),
        ({"when": "momentum:x=1"}, "would never apply"),
        ({"objective": "loss + 2*cost"}, "also-minimize"),
        ({"also_maximize": "loss"}, "twice"),
        ({"also_minimize": "cost", "scheduler": "hyperband"}, "one objective"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(UsageError, match=message):
        searched(NESTED, **options)


def test_batch_rows_that_hold_functions_are_drawn_from_until_the_count_is_reached():
    search = Search({}, count=6)
    search.rows = [{"x": "uniform[0.0:1.0]"}, {"x": "uniform[5.0:6.0]"}]
    assert sorted(int(x) for x in search.run().by("x")) == [0, 0, 0, 5, 5, 5]
