"""What the searcher takes each trial's final value to be."""

import math
import random

import numpy as np
import pytest

from guild_raytune.algorithms.auto.finals import imputed
from guild_raytune.algorithms.curves import Curves
from guild_raytune.algorithms.history import Entry, History
from guild_raytune.core.results import Result
from guild_raytune.core.states import State
from guild_raytune.plan.plan import Plan

LENGTH = 24


def finals_of(*curves, rank_by="last"):
    """A curve that is short of the length was pruned."""
    history = History(Plan({"x": "uniform[0.0:1.0]"}, given_options={"rank-by": rank_by}))
    for position, curve in enumerate(curves):
        entry = history.add(Entry(position, {"x": position / 100}))
        for step, loss in enumerate(curve, 1):
            history.add_result(entry, result := Result(step, {"loss": loss}))
        if len(curve) == LENGTH:
            history.end(entry, State.COMPLETED, result)
        else:
            history.end(entry, State.PRUNED)
    table = Curves(history)
    table.refresh()
    (losses,) = imputed(table)
    return np.exp(losses.finals) if losses.is_log else losses.finals


def falling(end, steps=LENGTH, shift=0):
    return [shift + end + (1 - end) * math.exp(-step / 4) for step in range(steps)]


@pytest.mark.parametrize("shift", [0, -5])
@pytest.mark.parametrize("rank_by", ["last", "best"])
def test_a_trial_that_never_learnt_ranks_last_however_soon_it_was_pruned(shift, rank_by):
    curves = falling(0.1, shift=shift), falling(0.6, 16, shift), falling(1, 2, shift)
    leader, fair, hopeless = finals_of(*curves, rank_by=rank_by)
    assert leader < fair < hopeless


@pytest.mark.parametrize("seed", range(20))
def test_curves_that_never_cross_keep_their_order_wherever_they_are_cut(seed):
    rng = random.Random(seed)
    ends = sorted(rng.uniform(0.1, 1) for _ in range(12))
    lengths = [rng.choice([2, 3, 5, 8, 16, LENGTH]) for _ in ends]
    lengths[rng.randrange(12)] = LENGTH
    assert (np.diff(finals_of(*map(falling, ends, lengths))) > 0).all()


def test_a_pruned_trial_that_diverged_is_the_worst():
    assert finals_of(falling(0.1), [1, 0.9, math.nan])[1] == math.inf


def test_a_lucky_last_value_counts_for_little_on_a_level_curve():
    rng = random.Random(0)
    steady, lucky = ([level + rng.gauss(0, 0.1) for _ in range(LENGTH)] for level in (1, 1.2))
    lucky[-1] = 0.7
    assert finals_of(steady, lucky) == pytest.approx([1, 1.2], abs=0.08)


def test_a_gain_at_the_end_counts_in_full_where_it_is_beyond_the_noise():
    rng = random.Random(0)
    decayed = [(1 if step < 20 else 0.5) + rng.gauss(0, 0.01) for step in range(LENGTH)]
    assert finals_of(decayed)[0] == pytest.approx(decayed[-1])
