"""Reads what earlier runs found: a restarted search's own trials, and those of `prev-trials`."""

import math
from collections import defaultdict
from collections.abc import Iterator

from guild_raytune.compat.guild import scalars
from guild_raytune.compat.guild.runs import Run
from guild_raytune.core import results
from guild_raytune.core.events import Flags, State
from guild_raytune.core.results import Result
from guild_raytune.search.plan import Plan
from guild_raytune.search.resume import EarlierTrial
from guild_raytune.store.history import History
from guild_raytune.store.search import SearchRecord


def own_trials(search: SearchRecord) -> Iterator[EarlierTrial]:
    for record in search.trials:
        if not record.state.final:
            record.check_checkpoints()
        yield EarlierTrial(record.data, record.history)


def previous_results(plan: Plan, search: SearchRecord) -> list[tuple[Flags, Result]]:
    """The points of other completed runs that lie in this space, each with its mean result."""
    own, objective = {trial.run.id for trial in search.trials}, plan.objective

    by_source = plan.options.prev_trials == "sourcecode"
    wanted, points, values = _identity(search.run.proto, by_source), {}, defaultdict(list)
    for run in Run.all():
        if run.id in own or run.status != State.COMPLETED.value:
            continue
        if _identity(run, by_source) != wanted:
            continue
        if point := plan.space.point_of(run.get("flags", {})):
            curve = _curve(run, objective.name)
            if curve and math.isfinite(curve[-1]):
                best = min(filter(math.isfinite, curve), key=objective.loss)
                points[key := plan.space.key(point)] = point, len(curve)
                further = {name: _curve(run, name) for name in plan.goals.further_names}
                metrics = {name: found[-1] for name, found in further.items() if found}
                metrics[objective.name] = best if plan.options.rank_by == "best" else curve[-1]
                values[key].append(metrics)
    return [
        (point, Result(steps, results.mean(values[key]))) for key, (point, steps) in points.items()
    ]


def _identity(run: Run, by_source: bool) -> tuple[object, ...]:
    """An operation's name alone says little, since every project has a train.py."""
    reference = run.as_guild.opref
    project = run.get("sourcecode_digest") if by_source else run.project_dir
    return project, reference.model_name, reference.op_name


def _curve(run: Run, name: str) -> list[float]:
    """What ranked a trial of ours. Its TensorBoard files may hold more under that name."""
    return [s.value for s in History(run) if s.name == name] or scalars.values(run, name)
