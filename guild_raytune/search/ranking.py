"""Which configuration is best.

Completed trials come first, and then those that were pruned or cut short by a limit. No others
count, nor does one that has diverged or has no steps. A tie goes by any further objectives, and
then to the earlier trial. Those that miss a requirement come last, the nearest first, and never
win.
"""

import math
import operator
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from guild_raytune.core import results
from guild_raytune.core.rule import Rule
from guild_raytune.core.states import CutBy, State
from guild_raytune.plan.goals import Goals
from guild_raytune.search.trial_state import TrialData


class _HasData(Protocol):
    """The controller ranks its trials, and the store its records of them."""

    data: TrialData


T = TypeVar("T", bound=_HasData)


@dataclass(frozen=True, order=True)
class Score(Generic[T]):
    """How a configuration ranks. The least is the best."""

    violation: float  # 0 if it meets every requirement
    is_partial: bool  # it did not run to its end
    loss: float
    further_losses: tuple[float, ...]
    position: int
    value: float = field(compare=False)
    trials: tuple[T, ...] = field(compare=False)
    metrics: Mapping[str, float] = field(compare=False)  # of the model that has its value

    @property
    def is_feasible(self) -> bool:
        return not self.violation


def score(trials: Sequence[T], members: int, rule: Rule, goals: Goals) -> Score[T] | None:
    """`trials` are one configuration's, and `members` is how many it should have."""
    states = {State.PRUNED if t.data.cut_by == CutBy.LIMIT else t.data.state for t in trials}
    values = [value for trial in trials if (value := trial.data.value(rule)) is not None]
    if len(values) < members or not states <= {State.COMPLETED, State.PRUNED}:
        return None
    first, value = trials[0].data, statistics.mean(values)
    last = results.mean([trial.data.ranked_metrics(rule) for trial in trials])
    metrics, loss = {**last, first.objective.name: value}, first.objective.loss(value)
    further = tuple(math.inf if math.isnan(each) else each for each in goals.losses(metrics)[1:])
    order = goals.violation(metrics), State.PRUNED in states, loss, further, first.position
    return Score(*order, value, tuple(trials), metrics)


def front(scores: Iterable[Score[T]], goals: Goals) -> list[Score[T]]:
    """The Pareto front, in the order of the first objective.

    As with the winner, configurations that ended early count only if none ran to its end.
    """
    if not goals.others:
        return []
    rated = [(goals.losses(each.metrics), each) for each in scores if each.is_feasible]
    rated = [(losses, each) for losses, each in rated if all(map(math.isfinite, losses))]
    whole = [pair for pair in rated if not pair[1].is_partial]
    kept: list[tuple[list[float], Score[T]]] = []
    for losses, each in sorted(whole or rated):
        if not any(ahead != losses and all(map(operator.le, ahead, losses)) for ahead, _ in kept):
            kept.append((losses, each))
    return [each for _, each in kept]
