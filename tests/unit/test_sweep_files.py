import contextlib
import json
import math
import random

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from guild_raytune.algorithms import domains
from guild_raytune.core.errors import UsageError
from guild_raytune.flags import command_line, wandb_agent
from guild_raytune.launch import sweep
from guild_raytune.launch.sweep import parameters
from guild_raytune.plan.notation import parse_dimension

BASE = "program: train.py, method: random, metric: {name: loss}, parameters: {x: {value: 1}}"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "train.py").touch()

    def read(changes="", given=(), **asked):
        (path := tmp_path / "sweep.yaml").write_text(f"{{{BASE}, {changes}}}")
        asked = {name.replace("_", "-"): value for name, value in asked.items()}
        return sweep.read(
            path, tmp_path, dict(given), {"objective": None, "max-trials": None} | asked
        )

    return read


@pytest.mark.parametrize(
    ("entry", "flag"),
    [
        ("value: 1e-4", 1e-4),
        ("value: [1, 2]", [[1, 2]]),
        ("values: [1e3, null, a]", [1000, None, "a"]),
        ("values: [a, b], probabilities: [0.9, 0.1]", 'weighted[["a", 0.9], ["b", 0.1]]'),
        ("min: 1, max: 4", "randint[1:4]"),
        ("min: 1.0, max: 4.0", "uniform[1.0:4.0]"),
        ("min: 3, max: 3", 3),
        ("distribution: uniform, min: 0, max: 1", "uniform[0.0:1.0]"),
        ("distribution: q_uniform, min: 10, max: 99, q: 8", "quniform[8:96:8]"),
        ("distribution: log_uniform, min: 0, max: 1", f"loguniform[1.0:{math.e}]"),
        ("distribution: log_uniform_values, min: 1e-5, max: 1", "loguniform[1e-05:1]"),
        ("distribution: inv_log_uniform, min: -1, max: 0", f"loguniform[1.0:{math.e}]"),
        ("distribution: inv_log_uniform_values, min: 2, max: 9", "loguniform[2:9]"),
        ("distribution: q_log_uniform, min: 0, max: 1", f"qloguniform[1.0:{math.e}:1]"),
        ("distribution: q_log_uniform_values, min: 2, max: 64, q: 8", "qloguniform[2:64:8]"),
        ("distribution: normal", "normal[0:1]"),
        ("distribution: q_normal, mu: 5, q: 0.5", "qnormal[5:1:0.5]"),
        ("distribution: log_normal, sigma: 2", "lognormal[0:2]"),
        ("distribution: q_log_normal", "qlognormal[0:1:1]"),
        ("distribution: beta, a: 2", "beta[2:1]"),
        ("distribution: q_beta, q: 0.1", "qbeta[1:1:0.1]"),
    ],
)
def test_a_parameter_becomes_a_flag(read, entry, flag):
    assert repr(read(f"parameters: {{x: {{{entry}}}}}").flags["x"]) == repr(flag)


@pytest.mark.parametrize(
    ("text", "median"),
    [
        ("qloguniform[8:512:8]", 64),
        ("qnormal[10:3:2]", 10),
        ("lognormal[1:0.5]", math.e),
        ("qlognormal[3:0.2:5]", 20),
        ("beta[2:1]", 0.5**0.5),
        ("qbeta[2:2:0.1]", 0.5),
    ],
)
def test_every_searcher_sees_the_same_distribution(text, median):
    dimension, rng = parse_dimension("x", text), random.Random(0)
    drawn = sorted(dimension.sample(rng) for _ in range(2001))
    assert all(value in dimension for value in drawn)
    assert drawn[1000] == pytest.approx(median, rel=0.05)
    assert domains.decode(dimension, domains.encode(dimension, median)) == pytest.approx(median)
    assert domains.decode(dimension, 0.5) == pytest.approx(median)


def test_probabilities_weigh_the_draws():
    dimension = parse_dimension("x", parameters.weighted([[1], None, "a"], [0.9, 0.1, 0]))
    rng = random.Random(0)
    drawn = [dimension.sample(rng) for _ in range(1000)]
    assert 870 < drawn.count([1]) == 1000 - drawn.count(None) < 930


def test_a_grid_lists_its_ranges(read):
    ranges = "a: {min: 1, max: 3}, b: {distribution: q_uniform, min: 0.1, max: 0.4, q: 0.1}"
    found = read(f"method: grid, metric: null, parameters: {{{ranges}}}")
    assert (found.flags["a"], found.flags["b"]) == ([1, 2, 3], [0.1, 0.2, 0.3])
    assert found.block == {"searcher": "random", "scheduler": "fifo"}


@pytest.mark.parametrize(
    ("keys", "first", "eta"),
    [("min_iter: 4", 4, 3), ("max_iter: 27, s: 2", 3, 3), ("max_iter: 10, s: 9, eta: 2", 1, 2)],
)
def test_hyperband_starts_at_the_first_bracket(read, keys, first, eta):
    block = read(f"early_terminate: {{type: hyperband, {keys}}}").block
    assert [block[n] for n in ("scheduler", "grace-period", "reduction-factor")] == [
        "asha",
        first,
        eta,
    ]


def test_limits_and_the_command_line(read):
    assert read().block["max-trials"] == 20
    assert read("run_cap: 3").block["max-trials"] == 3
    timed = read("parameters: {x: {values: [1, 2]}}", time_budget="1h")
    assert "max-trials" not in timed.block
    assert not parse_dimension("x", timed.flags["x"]).listed
    metric = "metric: {name: acc, goal: maximize, target: 0.9}"
    assert read(metric, objective="-acc").block.items() >= {("maximize", "acc"), ("target", 0.9)}
    assert "target" not in read(metric, objective="loss").block
    assert "x" not in read("parameters: {x: {distribution: odd}}", given={"x": 1}).flags


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ("job: a", "the key 'job'"),
        ("method: custom", "is 'custom'"),
        ("program: gone.py", "gone.py is not in"),
        ("program: null", "names no program"),
        ("command: ['${args_dict}']", "unknown macro"),
        ("method: bayes, metric: null", "bayes needs a metric"),
        ("metric: {name: a, impute: best}", "the key 'impute'"),
        ("metric: {name: a, goal: up}", "and 'up'"),
        ("early_terminate: {type: hyperband, min_iter: 1, strict: false}", "strict: false"),
        ("early_terminate: {type: hyperband, max_iter: 9}", "needs min_iter"),
        ("run_cap: 0", "run_cap must be"),
        ("parameters: {x: 3}", "x needs value"),
        ("parameters: {x: {min: 1}}", "as its max"),
        ("parameters: {x: {min: 2, max: 1}}", "must be below"),
        ("parameters: {x: {min: 1, max: 5, q: 2}}", "the key 'q'"),
        ("parameters: {x: {distribution: log_uniform, min: 1, max: 1000}}", "log_uniform_values"),
        ("method: grid, parameters: {x: {min: 0.1, max: 0.2}}", "a grid cannot draw x"),
        ("method: bayes, parameters: {x: {values: [1], probabilities: [1]}}", "probabilities"),
    ],
)
def test_what_cannot_be_honoured_is_refused(read, changes, message):
    with pytest.raises(UsageError, match=message):
        read(changes)


def test_the_arguments_are_those_of_the_agent(read):
    from wandb.sdk.launch.sweeps.utils import create_sweep_command, create_sweep_command_args

    config = {"a": None, "b": [1, "x"], "c": {"d": 1e-5}, "e": True, "f": False, "g": "{h} ${args}"}
    agents = create_sweep_command_args({"args": {n: {"value": v} for n, v in config.items()}})
    for macro in agents.keys() - {"args_dict"}:
        assert wandb_agent.with_arguments([f"${{{macro}}}"], config) == agents[macro]
    words = ["run", "a b", "{x}", "{{x}}", "${x}y", "it's;", "-${envvar:NOT_SET_ANYWHERE}"]
    filled = command_line.fill(read(f"command: {json.dumps(words)}").flags["cmd"], None)
    assert wandb_agent.with_variables(filled, {}) == create_sweep_command(words)


@seed(0)
@settings(max_examples=400, deadline=None, database=None)
@given(
    st.sampled_from([None, "constant", "categorical", *parameters._NUMERIC]),
    st.dictionaries(
        st.sampled_from("min max q mu sigma a b value values probabilities".split()),
        st.integers() | st.floats() | st.text(max_size=3) | st.lists(st.integers(), max_size=2),
        max_size=3,
    ),
    st.booleans(),
)
def test_any_parameter_is_refused_or_can_be_drawn(kind, keys, is_grid):
    flag = None
    with contextlib.suppress(ValueError):
        flag = parameters.as_flag("x", keys | {"distribution": kind}, is_grid)
    if dimension := parse_dimension("x", flag):
        assert dimension.sample(random.Random(0)) in dimension
