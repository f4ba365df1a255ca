import itertools
import math
import random
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guild_raytune.algorithms import grid_and_random
from guild_raytune.core.errors import UsageError
from guild_raytune.plan import rules
from guild_raytune.plan.notation import parse_dimension
from guild_raytune.plan.plan import Plan
from guild_raytune.plan.space import Space, sampled_positions

reals = st.floats(-1e9, 1e9)


def draws(text, flag_type=None):
    dimension, rng = parse_dimension("x", text, flag_type), random.Random(0)
    return [dimension.sample(rng) for _ in range(300)]


@pytest.mark.parametrize(
    ("text", "flag_type", "kind"),
    [
        ("uniform[1:5]", None, int),
        ("[1:5]", None, int),
        ("[1:5]", "float", float),
        ("uniform[1:5.0]", None, float),
        ("loguniform[1:100]", None, float),
        ("loguniform[1:100]", "int", int),
        ("normal[0:1]", None, float),
        ("choice[a:b]", None, str),
    ],
)
def test_types(text, flag_type, kind):
    assert {type(value) for value in draws(text, flag_type)} == {kind}


def test_values():
    assert set(draws("randint[1:3]")) == {1, 2, 3}
    assert set(draws("quniform[0.1:0.4:0.1]")) == {0.1, 0.2, 0.3, 0.4}
    assert set(draws("choice[1:no:a b]")) == {1, False, "a b"}
    assert 0.4 < sum(value < 1e-2 for value in draws("loguniform[1e-4:1]")) / 300 < 0.6


@pytest.mark.parametrize("value", [3, "text", "a[0]", "http://host:80/[x]", None])
def test_constants(value):
    assert parse_dimension("x", value) is None


@given(st.sampled_from(["", "uniform", "loguniform"]), reals, reals, st.randoms())
def test_a_range_is_refused_or_sampled_within_its_bounds(name, low, high, rng):
    text = f"{name}[{low!r}:{high!r}]"
    if low >= high or (name == "loguniform" and low <= 0):
        with pytest.raises(UsageError, match="must be"):
            parse_dimension("x", text)
    else:
        dimension = parse_dimension("x", text)
        value = dimension.sample(rng)
        assert low <= value <= high
        assert value in dimension


@given(
    st.from_regex(r"(uniform|normal|quniform|randint|choice|x|)\[[-\d.:ea, ']*\]", fullmatch=True)
)
def test_any_function_gives_finite_values_or_a_message(text):
    try:
        dimension = parse_dimension("x", text)
    except UsageError as error:
        assert text in str(error)
    else:
        value = dimension.sample(random.Random(0)) if dimension else text
        assert isinstance(value, str) or math.isfinite(value)


def test_a_third_value_is_tried_first():
    space = Space.parse({"x": "uniform[0.0:1.0:0.25]"}, {})
    assert space.sample(7, 0) == {"x": 0.25}
    assert space.sample(7, 1) != {"x": 0.25}


@given(st.lists(st.lists(st.integers(), min_size=1, max_size=4), min_size=1, max_size=4))
def test_a_grid_is_the_product_in_guilds_order(lists):
    plan = Plan(dict(zip("abcd", lists, strict=False)))
    points = [
        tuple(value for _, value in sorted(flags.items()))
        for _, flags in grid_and_random.points(plan, {})
    ]
    assert points == list(itertools.product(*lists))


@given(st.integers(1, 10**12), st.integers(1, 30), st.integers(0, 30), st.integers())
def test_a_larger_sample_keeps_the_smaller(size, count, more, seed):
    smaller = list(sampled_positions(size, count, seed))
    assert len(set(smaller)) == min(size, count)
    assert set(smaller) <= set(sampled_positions(size, count + more, seed))


def test_a_huge_grid_is_sampled_without_being_expanded():
    plan = Plan({name: list(range(1000)) for name in "abc"}, max_trials=5)
    rules.check(plan)
    assert len({tuple(flags.values()) for _, flags in grid_and_random.points(plan, {})}) == 5


def test_with_a_function_lists_become_choices():
    assert Plan({"a": [1, 2], "b": "[0.0:1.0]"}).configurations == 20


def test_rows_are_laid_over_the_flags():
    plan = Plan({"a": 0, "b": [1, 2]}, rows=[{"a": 5}, {"b": 9}])
    assert [f for _, f in grid_and_random.points(plan, {})] == [
        {"a": 5, "b": 1},
        {"a": 5, "b": 2},
        {"a": 0, "b": 9},
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"average-over": "fol"}, "Did you mean 'fold'"),
        ({"gpu-by": "fold"}, "Set gpus-per-trial"),
        ({"prev-trials": "operation"}, "needs a searcher that learns"),
        ({"scheduler": "pbt", "keep-checkpoints": 0}, "Drop keep-checkpoints=0"),
        ({"grace-period": 5, "max-steps": 2}, "Lower grace-period"),
        ({"resize-times": 2}, "do nothing alone"),
        ({"pass-env": "A"}, "is for a cluster"),
    ],
)
def test_options_that_do_not_go_together(options, message):
    with pytest.raises(UsageError, match=message):
        rules.check(Plan({"fold": [1, 2], "x": [1, 2]}, given_options=options))


def test_hyperopt_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "hyperopt", None)
    with pytest.raises(UsageError, match="pip install hyperopt"):
        rules.check(Plan({"x": "[0:9]"}, given_options={"searcher": "hyperopt"}))


@pytest.mark.parametrize(
    ("values", "searcher", "asked", "count"),
    [
        ([1, 2, 3], "optuna", None, 3),
        ([1, 2, 3], "optuna", 9, 3),
        (list(range(50)), "optuna", None, 20),
        ([1, 2, 3], "mine:make", 9, 9),
    ],
)
def test_lists_alone_give_a_searcher_no_more_trials_than_points(values, searcher, asked, count):
    plan = Plan({"x": values}, given_options={"searcher": searcher}, max_trials=asked)
    assert plan.configurations == count


@pytest.mark.parametrize("text", ["train[:10%]", "train[0:1000]", "test[50%:60%]", "x[1:]"])
def test_a_slice_is_text(text):
    assert parse_dimension("split", text) is None
    assert parse_dimension("split", [text]).values == (text,)


@pytest.mark.parametrize(
    ("text", "flag_type"), [("unifrom[0:1]", None), ("log_uniform[1:2]", None), ("f[0:1]", "float")]
)
def test_a_misspelt_function_is_refused(text, flag_type):
    with pytest.raises(UsageError, match="unknown function"):
        parse_dimension("x", text, flag_type)


def test_logint_draws_integers_on_a_log_scale():
    found = draws("logint[1:10000]")
    assert {type(value) for value in found} == {int}
    assert min(found) >= 1
    assert 0.4 < sum(value < 100 for value in found) / len(found) < 0.6
    with pytest.raises(UsageError, match="must be integers"):
        parse_dimension("x", "logint[0.5:8]")
