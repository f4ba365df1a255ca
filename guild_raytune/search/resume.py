"""Brings earlier runs into the history. Runs are the only state that a search has."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from guild_raytune.algorithms.history import Entry, History
from guild_raytune.core.results import Result
from guild_raytune.core.scalars import Scalar
from guild_raytune.core.states import State
from guild_raytune.core.values import Flags
from guild_raytune.plan.goals import Goals
from guild_raytune.plan.plan import Plan
from guild_raytune.search.configuration import Configuration
from guild_raytune.search.trial import Checkpoint
from guild_raytune.search.trial_state import TrialData


@dataclass(frozen=True)
class EarlierTrial:
    """One of the search's own, from before a restart."""

    data: TrialData
    scalars: Iterable[Scalar]
    checkpoint: Checkpoint | None


@dataclass(frozen=True)
class EarlierPoint:
    """A point that other runs have tried."""

    flags: Flags
    curve: Sequence[float]
    final: Result
    state: State

    def rank(self, goals: Goals) -> tuple[float, bool, float]:
        metrics, is_partial = self.final.metrics, self.state != State.COMPLETED
        return goals.violation(metrics), is_partial, goals.losses(metrics)[0]


def replay(
    history: History, earlier: Iterable[EarlierTrial]
) -> Iterator[tuple[Configuration, list[Result]]]:
    by_position = defaultdict(list)
    for member in earlier:
        by_position[member.data.position].append(member)
    for position, members in by_position.items():
        configuration = Configuration(history, history.own[position], [m.data for m in members])
        for member in members:
            trial = configuration.trials[member.data.member]
            configuration.add_results(trial, trial.replay(member.scalars, member.checkpoint))
        results = list(configuration.advance())
        values = [member.data.value(history.rule) for member in members]
        was_dropped = not results and all(m.data.state == State.PRUNED for m in members)
        if was_dropped and not configuration.is_done and None not in values:
            configuration.drop(statistics.fmean(value or 0 for value in values))
        if configuration.is_done:
            configuration.end()
        yield configuration, results


def history_of(plan: Plan, points: Iterable[EarlierPoint]) -> History:
    """Of other searches' points, the best first."""
    history = History(plan)
    for position, point in enumerate(sorted(points, key=lambda each: each.rank(plan.goals))):
        entry = history.add(Entry(position, point.flags))
        for step, value in enumerate(point.curve, 1):
            history.add_result(entry, Result(step, {plan.objective.name: value}))
        history.end(entry, point.state, point.final)
    return history
