"""When a search stops for a mistake, and when it must go on."""

import pytest
from simulation import Script, Search

from guild_raytune.core.errors import UsageError
from guild_raytune.core.events import Ended, FlagUse
from guild_raytune.core.states import Fault
from guild_raytune.runner.last_error import LastError
from guild_raytune.search.checks import FirstFailuresError, RepeatedFailureError

MISSING = Ended(1, cause="FileNotFoundError: [Errno 2] No such file or directory: 'data.csv'")
INVALID = Ended(1, cause="AssertionError: dim must be divisible by heads")
REAL = "uniform[0.0:1.0]"


def failing(flags, ended, where=lambda flags: True, count=None, **options):
    script = Script(fault=lambda trial, step: ended if where(trial.flags) else None)
    return Search(flags, script, count=count, **options)


def stops(search, error=FirstFailuresError, match=None):
    with pytest.raises(error, match=match):
        search.run()
    return len(search.trials)


@pytest.mark.parametrize("x", [REAL, list(range(20))])
@pytest.mark.parametrize(("cpus", "trials"), [(1, 2), (2, 2), (4, 4)])
def test_a_missing_file_costs_one_round(x, cpus, trials):
    assert stops(failing({"x": x}, MISSING, num_cpus=cpus), match="data.csv") == trials


def test_so_does_any_error_before_the_flags_are_used():
    ended = Ended(1, cause="RuntimeError: no", flag_use={"x": FlagUse()})
    assert stops(failing({"x": list(range(20))}, ended)) == 2


def test_an_error_at_both_ends_of_a_range_is_a_mistake():
    assert stops(failing({"x": REAL}, INVALID, seed=1)) < 10


@pytest.mark.parametrize(
    ("flags", "ended", "where"),
    [
        ({"dim": [10, 14, 16], "x": [3, 4]}, INVALID, lambda f: f["dim"] % f["x"]),
        ({"x": [512, 256, 128, 64]}, Ended(1, fault=Fault.OUT_OF_MEMORY), lambda f: f["x"] > 64),
        ({"model": ["a", "b"], "x": [1, 2, 3]}, MISSING, lambda f: f["model"] == "a"),
    ],
)
def test_a_grid_goes_on_to_the_values_that_work(flags, ended, where):
    assert failing(flags, ended, where).run().best


def test_so_it_does_if_the_error_names_the_value():
    def fault(trial, _step):
        x = trial.flags["x"]
        return Ended(1, cause=f"FileNotFoundError: fold{x}.csv") if x < 3 else None

    assert Search({"x": [0, 1, 2, 3]}, Script(fault=fault)).run().best


@pytest.mark.parametrize("seed", range(10))
def test_half_of_a_range_may_fail(seed):
    assert failing({"x": REAL}, INVALID, lambda flags: flags["x"] > 0.5, seed=seed).run().best


def test_a_slower_trial_of_the_first_round_is_waited_for():
    search = failing(
        {"x": 0, "seconds": [1, 2, 9, 3]}, MISSING, lambda f: f["seconds"] < 3, num_cpus=3
    )
    assert len(search.run().trials) == 4


def test_a_limit_that_was_given_holds():
    options = {"max_concurrent": 1, "count": 8}
    search = failing({"x": REAL}, MISSING, max_failures_in_a_row=5, **options)
    assert stops(search, RepeatedFailureError) == 5
    assert len(failing({"x": REAL}, MISSING, max_failures_in_a_row=0, **options).run().trials) == 8


def test_a_hint_is_no_cause():
    output = (
        "It broke\n\nSet the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.\n"
    )
    assert LastError(1, output).cause == "It broke"


def using(flags, use, **options):
    def fault(trial, step):
        return Ended(0, flag_use={"lr": use(trial.flags)}) if step == 3 else None

    return Search(flags, Script(fault=fault), max_concurrent=1, **options)


def lost(value, *after):
    return FlagUse(is_lost=True, instead=(value,), after=after)


def test_a_replaced_flag_stops_the_search_while_another_varies():
    search = using({"lr": REAL, "x": REAL}, lambda flags: lost(0.001))
    assert stops(search, UsageError, "replaced the value of lr.*each had lr=0.001") == 2


def test_a_trial_that_was_given_the_scripts_own_value_hides_nothing():
    search = using({"lr": [1, 2, 3], "x": 0}, lambda f: FlagUse(True) if f["lr"] == 1 else lost(1))
    assert stops(search, UsageError) == 2


def test_a_flag_that_is_replaced_only_beside_some_values_goes_on():
    def use(flags):
        return lost(0, "layers") if flags["layers"] == 1 else FlagUse(is_used=True)

    assert len(using({"layers": [1, 2], "lr": [1, 2, 3], "x": 0}, use).run().trials) == 6


def test_values_that_stay_different_go_on():
    assert using({"lr": [1, 2, 3], "x": 0}, lambda flags: lost(10 ** flags["lr"])).run().best
