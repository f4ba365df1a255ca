"""Explains a search whose first trials did not report the objective."""

from collections.abc import Sequence

from guild_raytune.core.text import amount, did_you_mean
from guild_raytune.store.trial import TrialRecord


def explain(trials: Sequence[TrialRecord]) -> str:
    name = trials[0].objective.name
    seen = sorted({scalar for trial in trials for scalar in trial.history.names()})
    listed = ", ".join(seen[:30]) + (", ..." if len(seen) > 30 else "")
    return (
        f"{amount(len(trials), 'trial')} ended without the objective '{name}'."
        f"{did_you_mean(name, seen)}\n"
        + (f"The scalars seen were: {listed}. " if seen else "No scalar was seen. ")
        + f"Name one with --minimize or --maximize, or have the script print '{name}: 0.3'."
    )
