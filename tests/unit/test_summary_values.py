"""What the summary says of the winner's value, and of the trials that come close to it."""

import re

import pytest
from records import add_trial, new_search
from simulation import Script, Search

from guild_raytune.core.events import Ended, Scalars
from guild_raytune.core.objective import Objective
from guild_raytune.core.rule import Rule, Values
from guild_raytune.core.scalars import Scalar
from guild_raytune.core.statements import Says, Statement
from guild_raytune.core.states import StopReason
from guild_raytune.plan.plan import Plan
from guild_raytune.reporting.console import summary
from guild_raytune.search import other_winners
from guild_raytune.search.trial import Trial
from guild_raytune.search.trial_state import TrialData


def planned(flags):
    search = new_search(rank_by="auto")
    search.plan = Plan(flags)
    search.data.space = search.plan.describe_space()
    return search


def text(search):
    search.finish(None)
    return "\n".join(summary.lines(search))


def test_the_leaders_get_the_digits_that_tell_them_apart(home):
    search = planned({"x": [1, 2]})
    add_trial(search, {"x": 1}, [0.123456])
    add_trial(search, {"x": 2}, [0.123459])
    assert "loss=0.123456 " in text(search)


def test_a_tie_is_called_that(home):
    search = planned({"x": [1, 2]})
    _, second = (add_trial(search, {"x": x}, [x, 0.0]) for x in (1, 2))
    assert f"It ties with {second.run.short_id}" in text(search)


def test_a_trial_that_a_limit_cut_short_is_named_if_it_was_ahead(home):
    search = planned({"x": [1, 2]})
    add_trial(search, {"x": 1}, [0.9, 0.8, 0.5])
    cut = add_trial(search, {"x": 2}, [0.7, 0.6], state=None)
    (trial := Trial(cut.data)).replay(cut.journal, None)
    trial.end_attempt(Ended(0, StopReason.BUDGET), 2000)
    cut.end(trial.data, when=2000)
    assert f"{cut.run.short_id} was ahead of it when a limit cut it short at step 2" in text(search)


def test_the_advice_to_confirm_names_unused_seeds(home):
    search = planned({"x": [1, 2], "seed": 3})
    for x in (1, 2):
        add_trial(
            search, {"x": x, "seed": 3}, [1 + 0.1 * (-1) ** (n * x) + x / 1e3 for n in range(13)]
        )
    assert re.search(r"seed='range\[4:8]'", text(search))


@pytest.mark.parametrize(("name", "count"), [("ema/val_loss", 1), ("test/val_loss", 0)])
def test_a_rival_series_that_names_another_winner(name, count):
    def trial(position, value, other):
        metrics, values = {"val_loss": value, name: other}, Values({"last": value})
        return [
            TrialData(
                str(position), position, {}, Objective("val_loss"), metrics=metrics, values=values
            )
        ]

    found = other_winners.find([trial(0, 0.5, 0.5), trial(1, 0.6, 0.4)], Rule())
    assert [each.way for each in found] == [name] * count


class Folds(Search):
    """Its script names a new fold at each step."""

    def deliver(self, _trial_id, events):
        def with_fold(scalars):
            fold = Statement(Says.FOLD, "", next(each.step for each in scalars if each.step))
            return Scalars([Scalar.stating(fold, scalars[0].time), *scalars])

        return [with_fold(e.scalars) if isinstance(e, Scalars) else e for e in events]


def test_a_script_with_folds_of_its_own_is_dropped_after_some_bad_ones():
    def metrics(flags, fold):
        return {"loss": flags["x"] + fold % 3}

    search = Folds({"x": [1.0, 5.0, 0.5]}, Script(6, metrics=metrics), scheduler="asha", num_cpus=1)
    assert search.run().steps() == {1: 6, 5: 3, 0.5: 6}
    assert (search.history.rule.name, search.best.flags["x"]) == ("folds", 0.5)
