"""The simulated faults against the real store, whose locks are processes."""

from faults import survive
from stored_simulation import StoredSearch


def test_the_runs_hold_what_the_controller_did_whatever_goes_wrong(home):
    assert sum(survive(seed, StoredSearch) for seed in range(20)) > 60
