"""Tells a new searcher and scheduler what earlier runs found. Guild runs are the only state."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator

from guild_raytune.events import Flags, State
from guild_raytune.guildapi import scalars
from guild_raytune.guildapi.runs import Run
from guild_raytune.rayapi.referee import Referee
from guild_raytune.record.search import SearchRecord
from guild_raytune.search.plan import Plan
from guild_raytune.search.proposers import Proposer
from guild_raytune.search.roster import Configuration


def earlier_flags(search: SearchRecord) -> dict[int, Flags]:
    found = search.configurations.items()
    return {position: trials[0].data.flags for position, trials in found if trials}


def replay(
    plan: Plan, search: SearchRecord, proposer: Proposer, referee: Referee
) -> list[Configuration]:
    """Returns the configurations that have work left."""
    unfinished = []
    for position, flags in earlier_flags(search).items():
        configuration = Configuration(position, flags, plan.members)
        for record in search.configurations[position]:
            configuration.trials[record.data.member].record = record
            if not record.state.final:
                record.rewind()
        # A scheduler that pauses ties its trials to one another, and so starts afresh.
        if not (referee.pauses and configuration.is_done):
            _replay_steps(configuration, referee)
        if configuration.is_done:
            standing = search.standing(position)
            referee.finish(position, failed=standing is None)
            proposer.learn(position, flags, standing.value if standing else None)
        else:
            unfinished.append(configuration)
    return unfinished


def _replay_steps(configuration: Configuration, referee: Referee) -> None:
    position = configuration.position
    referee.add(position, configuration.flags)
    for trial in configuration.trials:
        history = trial.record.history.objective() if trial.record else ()
        for step, scalar in enumerate(history, 1):
            configuration.note(trial, step, scalar.value)
    if not referee.pauses:
        referee.resume(position)
    for step, value in configuration.advance():
        referee.replay(position, step, value)
    if any(record.checkpoint for record in configuration.records):
        referee.saved(position)


def previous_results(plan: Plan, search: SearchRecord) -> Iterator[tuple[Flags, float]]:
    """For `prev-trials`: the points of other completed runs in this space, with their values."""
    proto, own = search.run.proto, {trial.run.id for trial in search.trials}

    def kinship(run: Run) -> str:
        by_source = plan.options.prev_trials == "sourcecode"
        return run.get("sourcecode_digest") if by_source else run.operation

    wanted, points, values = kinship(proto), {}, defaultdict(list)
    for run in Run.all():
        if run.id in own or run.status != State.COMPLETED.value or kinship(run) != wanted:
            continue
        if point := plan.space.point_of(run.get("flags", {})):
            curve = scalars.values(run, plan.objective.name)
            if curve and math.isfinite(curve[-1]):
                best = min(filter(math.isfinite, curve), key=plan.objective.loss)
                points[key := plan.space.key(point)] = point
                values[key].append(best if plan.options.rank_by == "best" else curve[-1])
    return ((points[key], statistics.mean(found)) for key, found in values.items())
