"""Which configuration is best.

Completed trials come first, and then those that were pruned or cut short by a limit. No others
count, nor does one whose last value is NaN, infinite or missing. The earlier trial wins a tie.
"""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from guild_raytune.core.events import CutBy, State
from guild_raytune.search.trial_state import TrialData


class _HasData(Protocol):
    """The controller ranks its trials, and the store its records of them."""

    data: TrialData


T = TypeVar("T", bound=_HasData)


@dataclass(frozen=True, order=True)
class Score(Generic[T]):
    """How a configuration ranks. The least is the best."""

    is_partial: bool  # it did not run to its end
    loss: float
    position: int
    value: float = field(compare=False)
    trials: tuple[T, ...] = field(compare=False)


def score(trials: Sequence[T], members: int, rank_by: str) -> Score[T] | None:
    """`trials` are one configuration's, and `members` is how many it should have."""
    states = {State.PRUNED if t.data.cut_by == CutBy.LIMIT else t.data.state for t in trials}
    values = [value for trial in trials if (value := trial.data.value(rank_by)) is not None]
    if len(values) < members or not states <= {State.COMPLETED, State.PRUNED}:
        return None
    first, value = trials[0].data, statistics.mean(values)
    loss = first.objective.loss(value)
    return Score(State.PRUNED in states, loss, first.position, value, tuple(trials))
