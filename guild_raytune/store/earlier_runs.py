"""Reads what other runs have found, for `prev-trials`."""

import statistics
from collections import defaultdict

from guild_raytune.compat.guild import scalars
from guild_raytune.compat.guild.runs import Run
from guild_raytune.core import results
from guild_raytune.core.objective import Objective
from guild_raytune.core.results import Result
from guild_raytune.core.states import State
from guild_raytune.metrics import values
from guild_raytune.plan.plan import Plan
from guild_raytune.search.resume import EarlierPoint
from guild_raytune.search.rule_choice import RuleChoice
from guild_raytune.store.journal import Journal
from guild_raytune.store.search import SearchRecord


def previous_points(plan: Plan, search: SearchRecord) -> list[EarlierPoint]:
    """The points of other completed or pruned runs that lie in this space."""
    own, found = {trial.run.id for trial in search.trials}, defaultdict(list)
    by_source = plan.options.prev_trials == "sourcecode"
    wanted = _identity(search.run.proto, by_source)
    for run in Run.all():
        if run.id in own or run.status != State.COMPLETED.value:
            continue
        if _identity(run, by_source) == wanted and (point := _point(plan, run)):
            found[plan.space.key(point.flags)].append(point)
    return list(map(_mean, found.values()))


def _point(plan: Plan, run: Run) -> EarlierPoint | None:
    flags, objective = plan.space.point_of(run.get("flags", {})), plan.objective
    curve = _curve(run, objective.name) if flags else []
    if not flags or (value := _value(run, curve, objective, plan.options.rank_by)) is None:
        return None
    further = {name: _curve(run, name) for name in plan.goals.further_names}
    metrics = {name: found[-1] for name, found in further.items() if found}
    metrics[objective.name] = value
    state = State.PRUNED if run.get("pruned") else State.COMPLETED
    return EarlierPoint(flags, curve, Result(len(curve), metrics), state)


def _value(run: Run, curve: list[float], objective: Objective, rank_by: str) -> float | None:
    """The search has no trials yet from which to find its rule, so each run shows its own."""
    record, first = values.Record(), next(Journal(run).objective(), None)
    if first and first.name == objective.name:
        record.add(Journal(run))
    else:
        record.curve.extend(curve)
    found, choice = values.of(record, objective), RuleChoice(rank_by)
    choice.add(found, len(curve))
    return choice.rule.value(found)


def _mean(runs: list[EarlierPoint]) -> EarlierPoint:
    """Of one point's runs. The pruned ones count only if none has completed."""
    runs = [each for each in runs if each.state == State.COMPLETED] or runs
    curve = list(map(statistics.fmean, zip(*(each.curve for each in runs), strict=False)))
    final = Result(len(curve), results.mean([each.final.metrics for each in runs]))
    return EarlierPoint(runs[0].flags, curve, final, runs[0].state)


def _identity(run: Run, by_source: bool) -> tuple[object, ...]:
    """Every project has a train.py, and the same source in another one may read other data."""
    reference = run.as_guild.opref
    source = run.get("sourcecode_digest") if by_source else None
    return run.project_dir, source, reference.model_name, reference.op_name


def _curve(run: Run, name: str) -> list[float]:
    """What ranked a trial of ours. Its TensorBoard files may hold more under that name."""
    return [s.value for s in Journal(run) if s.name == name] or scalars.values(run, name)
