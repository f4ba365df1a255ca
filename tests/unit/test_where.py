"""The option `where`: its text, and that every searcher keeps to it."""

import itertools
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulation import Script, Search

from guild_raytune.algorithms import grid_and_random
from guild_raytune.core.errors import UsageError
from guild_raytune.plan import additions, rules
from guild_raytune.plan.plan import Plan
from guild_raytune.plan.where import Where

FLAGS = {"a": 0.1, "b": 0.2, "n": 12, "batch-size": 8, "model.dim": 3, "lambda": 2}
FLAGS |= {"opt": "adam-w", "depth": None, "amp": True, "zero": 0}


def holds(text):
    return Where.parse(text, FLAGS, ["adam-w", "sgd", "a b"], {}).holds_for(FLAGS)


def plan(flags, where, count=None, rows=(), unset=None, **options):
    given = {"where": where} | {name.replace("_", "-"): value for name, value in options.items()}
    made = Plan(flags, list(rows), given_options=given, max_trials=count, unset=unset or {})
    rules.check(made)
    return made


def points(made):
    return [flags for _, flags in grid_and_random.points(made, {})]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a+b==0.3", True),
        ("a+b>0.3", False),
        ("a**2==1e-2, 2**n==4096", True),
        ("n%model.dim==0,batch-size<n", True),
        ("n-batch-size==4", True),
        ("batch-size-1==7", True),
        ("n%5==0, a<b", False),
        ("0<lambda<=2<n", True),
        ("n/5==2.4 and n//5==2", True),
        ("-n<0,", True),
        ("opt==adam-w", True),
        ("opt=='sgd' or n>20", False),
        ("opt in (sgd, 'a b')", False),
        ("opt not in [sgd] and not amp==no", True),
        ("depth==null or depth<8", True),
        ("amp", True),
        ("n%zero==0", False),
        ("9**9**9**n>0", False),
    ],
)
def test_what_a_rule_means(text, expected):
    assert holds(text) is expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("batch_size<9", "names 'batch_size'.*batch-size"),
        ("opt!='sdg'", "names 'sdg'"),
        ("n%3=0", "Equality is =="),
        ("n+1", "no comparison"),
        ("1<2", "names no flag"),
        ("n is 3", "cannot read"),
        ("n(1)<2", "more than flags"),
        ("__import__('os').system('x')==0", "more than flags|cannot read"),
        ("opt*99999999999==opt", "cannot calculate with opt='adam-w'"),
        ("depth<8", "depth==null or"),
        ("(" * 300 + "n", "cannot read"),
    ],
)
def test_a_rule_that_is_refused(text, message):
    with pytest.raises(UsageError, match=message):
        holds(text)


PIECES = [*FLAGS, *"+-*/%()[],<>=!.'\"#\\:_ \n1", "**", "==", "or", "not", "in", "1e999", "é", "if"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_is_decided_or_refused(text):
    try:
        assert holds(text) in (True, False)
    except UsageError as refusal:
        assert "where" in str(refusal)


SUMS = st.recursive(
    st.sampled_from(["n", "3", "7"]),
    lambda inner: st.tuples(inner, st.sampled_from("+-*"), inner).map(
        lambda parts: f"({''.join(parts)})"
    ),
    max_leaves=6,
)


@given(SUMS, st.sampled_from(["<", "<=", "==", "!="]), SUMS)
def test_whole_numbers_behave_as_in_python(left, sign, right):
    text = f"{left}+n{sign}{right}"
    assert holds(text) == eval(text, {"n": 12})


def test_a_grid_keeps_its_order_and_counts_what_is_left():
    flags = {"dim": [8, 12, 16], "heads": [3, 4, 8]}
    wanted = [(d, h) for d, h in itertools.product(*flags.values()) if not d % h]
    made = plan(flags, "dim%heads==0")
    assert [(each["dim"], each["heads"]) for each in points(made)] == wanted
    assert made.trials == len(wanted)
    assert len(points(plan(flags, "dim%heads==0", count=4))) == 4


def test_rows_defaults_and_conditions():
    rows = [{"x": 1}, {"x": 9}, {"x": [2, 8]}, {"x": "uniform[7:9]"}]
    assert points(plan({}, "x<steps", rows=rows, unset={"steps": 5})) == [{"x": 1}, {"x": 2}]
    made = plan({"opt": ["sgd", "adam"], "m": [1, 2]}, "m>1", when="m:opt=sgd")
    assert points(made) == [{"opt": "sgd", "m": 2}, {"opt": "adam"}]


@pytest.mark.parametrize("where", ["m>1 and d<2", "d<2,m>1", "not (m<2 or d>1)"])
def test_a_flag_that_does_not_apply_excuses_only_its_own_comparison(where):
    made = plan({"opt": ["sgd", "adam"], "m": [1, 2], "d": [1, 2]}, where, when="m:opt=sgd")
    assert points(made) == [{"opt": "sgd", "m": 2, "d": 1}, {"opt": "adam", "d": 1}]


def test_a_default_that_a_searched_word_may_change_cannot_be_named():
    with pytest.raises(UsageError, match=r"names 'opt\.lr'.*give it a value"):
        plan({"opt": ["adam", "sgd"]}, "opt.lr<0.05", unset={"opt.lr": 0.001})


def test_a_conditional_grid_that_grows_repeats_nothing():
    flags = {"d": 1, "opt": ["sgd", "adam"], "m": [1, 2]}
    first = Plan(flags, given_options={"when": "m:opt=sgd"}, defaults={"m": 9})
    earlier = dict(grid_and_random.points(first, {}))
    added = grid_and_random.points(first.with_flags(flags | {"d": [1, 2]}), earlier)
    assert [(each["d"], each["opt"]) for _, each in added] == [(2, "sgd"), (2, "sgd"), (2, "adam")]


def test_a_rule_that_few_points_meet():
    flags = {"x": "randint[1:200]", "y": "randint[1:200]"}
    assert points(plan(flags, "x*y==39601", count=1)) == [{"x": 199, "y": 199}]


@pytest.mark.parametrize(
    ("flags", "where", "options", "message"),
    [
        ({"x": [1, 2]}, "x>2", {}, "^no configuration meets"),
        ({"x": "uniform[0:1.0]", "y": "uniform[0:1.0]"}, "x+y==1", {}, "almost no"),
        ({"x": [1, 2]}, "x<9" + ",x<9" * 100, {}, "at most 400 characters"),
        ({"x": [1, 2], "seed": [1, 2]}, "seed<x", {"average_over": "seed"}, "every value of seed"),
        ({"x": [1, 2]}, "x<2", {"scheduler": "pbt"}, "pbt"),
        ({name: list(range(50)) for name in "xyz"}, "x<y", {}, "draw from them with -m"),
    ],
)
def test_a_plan_that_is_refused(flags, where, options, message):
    with pytest.raises(UsageError, match=message):
        plan(flags, where, **options)


def test_a_grid_too_large_to_go_through_can_be_drawn_from():
    drawn = points(plan({name: list(range(50)) for name in "xyz"}, "x<y", count=30))
    assert len(drawn) == 30
    assert all(each["x"] < each["y"] for each in drawn)


def test_a_person_cannot_add_what_is_ruled_out():
    with pytest.raises(UsageError, match="rules that out"):
        additions.configuration(plan({"x": [1, 2]}, "x<5"), {"x": 7}, ["x"])


@pytest.mark.parametrize("searcher", ["random", "auto", "optuna", "hyperopt"])
def test_no_trial_breaks_it_and_none_is_lost_to_it(searcher):
    flags = {"dim": "randint[64:512:100]", "heads": [7, 8, 12], "x": "uniform[0:1.0]"}
    script = Script(metrics=lambda f, _step: {"loss": 2 - f["x"] - f["dim"] / 512}, steps=1)
    where = "dim%heads==0,x*dim<200"
    search = Search(flags, script, count=24, searcher=searcher, where=where)
    search.defaults = {"dim": 100, "heads": 8, "x": 0.5}
    tried = [run.flags for run in search.run().trials]
    assert len(tried) == 24
    assert all(f["dim"] % f["heads"] == 0 and f["x"] * f["dim"] < 200 for f in tried)


def test_auto_finds_an_optimum_that_lies_on_the_edge():
    flags = {"x": "uniform[0:1.0]", "y": "uniform[0:1.0]"}
    script = Script(metrics=lambda f, _step: {"loss": 1 - f["x"] * f["y"]}, steps=1)
    search = Search(flags, script, count=30, searcher="auto", where="x+y<=1", num_cpus=1).run()
    assert statistics.median(t.flags["x"] * t.flags["y"] for t in search.trials[-9:]) > 0.23
