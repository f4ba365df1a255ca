"""Which configuration is best.

Only completed trials count, and a pruned one only if no other does. One whose last value is NaN
or infinite, or that has none, never counts. The earlier trial wins a tie.
"""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from guild_raytune.core.events import State
from guild_raytune.search.trial_state import TrialData


class _HasData(Protocol):
    """The controller ranks its trials, and the store its records of them."""

    data: TrialData


T = TypeVar("T", bound=_HasData)


@dataclass(frozen=True, order=True)
class Score(Generic[T]):
    """How a configuration ranks. The least is the best."""

    pruned: bool
    loss: float
    position: int
    value: float = field(compare=False)
    trials: tuple[T, ...] = field(compare=False)


def score(trials: Sequence[T], members: int, rank_by: str) -> Score[T] | None:
    """`trials` are one configuration's, and `members` is how many it should have."""
    states = {trial.data.state for trial in trials}
    values = [value for trial in trials if (value := trial.data.value(rank_by)) is not None]
    if len(values) < members or not states <= {State.COMPLETED, State.PRUNED}:
        return None
    first, value = trials[0].data, statistics.mean(values)
    loss = first.objective.loss(value)
    return Score(State.PRUNED in states, loss, first.position, value, tuple(trials))
