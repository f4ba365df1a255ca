"""Replays a search's earlier trials to a new searcher and scheduler. Runs are the only state."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from guild_raytune.algorithms.scheduler import Scheduler
from guild_raytune.algorithms.searcher import Searcher
from guild_raytune.core.events import Scalar
from guild_raytune.core.results import Result
from guild_raytune.search.configuration import Configuration
from guild_raytune.search.plan import Plan
from guild_raytune.search.trial_state import TrialData


@dataclass(frozen=True)
class EarlierTrial:
    data: TrialData
    scalars: Iterable[Scalar]


def replay(
    plan: Plan, earlier: Iterable[EarlierTrial], searcher: Searcher, scheduler: Scheduler
) -> Iterator[Configuration]:
    """Yields each configuration once both have been told of it."""
    by_position = defaultdict(list)
    for member in earlier:
        by_position[member.data.position].append(member)
    for position, members in by_position.items():
        flags = members[0].data.flags
        configuration = Configuration(plan, position, flags, [each.data for each in members])
        for member in members:
            trial = configuration.trials[member.data.member]
            configuration.add_results(trial, trial.replay(member.scalars))
        # A scheduler that pauses ties its trials to one another, and so starts afresh.
        results = list(configuration.advance())
        for each in results:
            searcher.on_result(position, each)
        if not (scheduler.pauses and configuration.is_done):
            _replay_results(configuration, results, scheduler)
        if configuration.is_done:
            result = configuration.final_result
            scheduler.on_end(position, result, failed=not (result or configuration.is_cancelled))
            configuration.conclude(searcher)
        yield configuration


def _replay_results(
    configuration: Configuration, results: list[Result], scheduler: Scheduler
) -> None:
    """An earlier scheduler has decided on these results, so the new decisions are ignored."""
    position = configuration.position
    scheduler.on_add(position, configuration.flags)
    for result in results:
        if not scheduler.pauses:
            scheduler.on_start(position)
        scheduler.on_result(position, result)
    if not scheduler.pauses:
        scheduler.on_start(position)
    if configuration.has_checkpoint:
        scheduler.on_checkpoint(position)
