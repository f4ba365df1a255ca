import pytest
from hypothesis import given
from hypothesis import strategies as st

from guild_raytune.core.errors import UsageError
from guild_raytune.plan.options import TABLE, Options


@pytest.mark.parametrize(
    ("name", "given_value", "expected"),
    [
        ("num_cpus", "8", 8),
        ("time-budget", 90, 90),
        ("time-budget", "15m", 900),
        ("trial-timeout", "2h", 7200),
        ("resize", False, "no"),
        ("preload", False, "no"),
        ("pin-cpus", "yes", True),
        ("gpu-order", "2,0,1", ("2", "0", "1")),
        ("gpu-order", 2, ("2",)),
        ("gpu-order", [2, 0], ("2", "0")),
        ("resize-by", "CPU=2 GPU=1", {"CPU": 2, "GPU": 1}),
        ("searcher", "my.module:make", "my.module:make"),
    ],
)
def test_values(name, given_value, expected):
    assert getattr(Options.parse({name: given_value}), name.replace("-", "_")) == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("num-cpus", 0),
        ("num-cpus", True),
        ("gpus-per-trial", 1.5),
        ("retries", -2),
        ("resize-by", "2"),
    ],
)
def test_a_refusal_gives_the_rule_and_the_value(name, value):
    with pytest.raises(UsageError, match=f"option {name} must be .*, but is '"):
        Options.parse({name: value})


anything = st.one_of(st.text(), st.floats(), st.integers(), st.booleans(), st.lists(st.integers()))


@given(st.sampled_from(sorted(TABLE)), anything)
def test_any_value_is_taken_or_refused_by_name(name, value):
    try:
        assert isinstance(Options.parse({name: value}), Options)
    except UsageError as error:
        assert name in str(error)
