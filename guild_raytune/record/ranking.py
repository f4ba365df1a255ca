"""Which trial is best.

Only completed trials count, and a pruned one only if no other does. One whose last value is NaN
or infinite, or that has none, never counts. The earlier trial wins a tie.
"""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from guild_raytune.events import State
from guild_raytune.record.trial import TrialRecord


@dataclass(frozen=True, order=True)
class Standing:
    """A configuration's result. The least is the best."""

    pruned: bool
    loss: float
    position: int
    value: float = field(compare=False)
    trials: tuple[TrialRecord, ...] = field(compare=False)


def standing(trials: Sequence[TrialRecord], members: int, rank_by: str) -> Standing | None:
    """`trials` are one configuration's, and `members` is how many it should have."""
    states = {trial.state for trial in trials}
    values = [value for trial in trials if (value := trial.value(rank_by)) is not None]
    if len(values) < members or not states <= {State.COMPLETED, State.PRUNED}:
        return None
    first, value = trials[0], statistics.mean(values)
    loss = first.objective.loss(value)
    return Standing(State.PRUNED in states, loss, first.data.position, value, tuple(trials))
