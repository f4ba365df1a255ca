"""`around[x]` stays within what a flag can mean, and reaches further as the results point out."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulation import Script, Search

from guild_raytune.core.errors import UsageError
from guild_raytune.plan.notation import parse_dimension

NAMES = "lr dropout momentum gamma subsample weight_decay reg_alpha C hidden max_depth x".split()


@pytest.mark.parametrize(
    ("name", "value", "low", "high"),
    [
        ("lr", "3e-4", 0, 1),
        ("eta", "0.3", 0, 1),
        ("lr", "0.2", 0, 40),
        ("model.dropout", "0", 0, 0.9),
        ("dropout", "0.5", 0, 0.9),
        ("momentum", "0.9", 0, 0.9999),
        ("gamma", "1.0", 0, 1),
        ("subsample", "1", 0.05, 1),
        ("weight_decay", "0", 0, 1),
        ("flip_chance", "0.3", 0, 0.9999),
        ("lr_decay", "0.95", 0, 0.9999),
        ("num_leaves", "31", 2, 4000),
        ("layers", "1", 1, 128),
    ],
)
def test_it_keeps_to_what_the_flag_can_mean(name, value, low, high):
    around = parse_dimension(name, f"around[{value}]")
    values = [around.at_unit(unit) for unit in (-1000, 0, 0.5, 1, 1000)]
    assert values == sorted(values)
    assert low <= values[0] <= values[1] < values[3] <= values[4] <= high
    assert values[1] - 1e-9 <= around.first == float(value) <= values[3] + 1e-9


@given(
    st.sampled_from(NAMES),
    st.one_of(st.integers(0, 10**6), st.floats(1e-12, 1e6)),
    st.sampled_from([None, "float"]),
    st.integers(),
)
def test_every_draw_lies_in_it_and_has_its_type(name, x, kind, seed):
    around = parse_dimension(name, f"around[{x!r}]", kind)
    value = around.sample(random.Random(seed))
    assert value in around
    assert type(value) is type(around.first)
    assert around.at_unit(around.unit(value)) == pytest.approx(value, rel=1e-2, abs=1e-3 * (x or 1))
    assert f"around {x:g}" in str(around)


def test_a_size_stays_a_multiple_of_its_heads():
    around = parse_dimension("dim", "around[384]")
    assert {around.at_unit(unit / 10) for unit in range(11)} == {96, 192, 384, 768, 1536}


@pytest.mark.parametrize("text", ["around[]", "around[-1]", "around[1:2]", "around[5:0:1]"])
def test_a_mistake_is_refused_with_the_right_form(text):
    with pytest.raises(UsageError, match=r"Write around\[VALUE\]"):
        parse_dimension("x", text)


def tuned(flag, loss, **options):
    script = Script(5, metrics=lambda flags, step: {"loss": loss(flags["lr"]) + 1 / step})
    search = Search({"lr": flag}, script, count=30, **{"searcher": "auto"} | options)
    search.defaults = {"lr": 1e-4}
    return search.run()


@pytest.mark.parametrize("best", [0.1, 1e-7])
def test_it_reaches_a_value_that_is_a_thousand_times_off(best):
    search = tuned("around[1e-4]", lambda lr: math.log10(lr / best) ** 2)
    assert best / 2 < search.best.flags["lr"] < best * 2


def test_it_looks_further_while_all_trials_diverge():
    search = tuned("around[1e-4]", lambda lr: math.nan if lr > 1e-6 else 1)
    assert search.best.flags["lr"] <= 1e-6


@pytest.mark.parametrize("searcher", ["auto", "random", "optuna", "hyperopt"])
@pytest.mark.parametrize("flag", ["around[1e-4:1e-5:1e-3]", "loguniform[1e-5:1e-3:1e-4]"])
def test_given_bounds_are_never_crossed(flag, searcher):
    rates = [
        run.flags["lr"] for run in tuned(flag, lambda lr: -lr * 1000, searcher=searcher).trials
    ]
    assert (rates[0], min(rates) >= 1e-5, max(rates) <= 1e-3) == (1e-4, True, True)


def test_the_script_as_it_is_runs_first_and_to_its_end():
    search = tuned("around[1e-4]", lambda lr: 100 * (lr == 1e-4), scheduler="asha")
    assert (search.trials[0].flags, search.trials[0].state) == ({"lr": 1e-4}, "completed")
