"""Reads what other runs have found, for `prev-trials`."""

import statistics
from collections import defaultdict

from guild_raytune.compat.guild import scalars
from guild_raytune.compat.guild.runs import Run
from guild_raytune.core import results
from guild_raytune.core.errors import UsageError
from guild_raytune.core.objective import Objective
from guild_raytune.core.results import Result
from guild_raytune.core.states import State
from guild_raytune.core.values import Flags
from guild_raytune.metrics import values
from guild_raytune.plan.plan import Plan
from guild_raytune.search.ranking import Score
from guild_raytune.search.resume import EarlierPoint
from guild_raytune.search.rule_choice import RuleChoice
from guild_raytune.store.journal import Journal
from guild_raytune.store.search import SearchRecord
from guild_raytune.store.trial import TrialRecord

_DO_WITHOUT = "Name another, or give -Fo prev-trials=batch."


def named_search(plan: Plan) -> SearchRecord | None:
    """The one whose id `prev-trials` gives. It is refused if it has nothing to teach."""
    if not (wanted := plan.options.earlier_search):
        return None
    try:
        search = SearchRecord.find(wanted)
    except UsageError as problem:
        raise UsageError(f"prev-trials: {problem} {_DO_WITHOUT}") from None
    which = f"prev-trials names search {search.run.short_id}"
    if not (scores := search.scores()):
        raise UsageError(f"{which}, which has no results. {_DO_WITHOUT}")
    if plan.space.dimensions and not any(plan.space.nearest(_flags(plan, s)) for s in scores):
        raise UsageError(
            f"{which}, which has no values for {', '.join(plan.space.dimensions)}. It searched "
            f"{', '.join(search.data.space) or 'nothing'}. {_DO_WITHOUT}"
        )
    return search


def of_search(plan: Plan, search: SearchRecord) -> list[EarlierPoint]:
    """Its results by this plan's objective, or by its own where its trials do not have that."""
    found = []
    for score in search.scores():
        flags, own = _flags(plan, score), score.trials[0].objective
        if own.name != plan.objective.name and has_objective(plan, search):
            points = [_point(plan, trial.run, flags) for trial in score.trials]
        else:
            points = [_ranked_point(plan, score, trial, flags) for trial in score.trials]
        if known := list(filter(None, points)):
            found.append(_mean(known))
    return found


def has_objective(plan: Plan, search: SearchRecord) -> bool:
    return bool(search.best and plan.objective.name in search.best.metrics)


def _flags(plan: Plan, score: Score[TrialRecord]) -> Flags:
    """Under this plan's names, where `batch_size` may be `batch-size`."""
    ours = {name.replace("-", "_"): name for name in plan.space.dimensions}
    flags = score.trials[0].data.flags
    return {ours.get(name.replace("-", "_"), name): value for name, value in flags.items()}


def _ranked_point(
    plan: Plan, score: Score[TrialRecord], trial: TrialRecord, flags: Flags
) -> EarlierPoint:
    ours, theirs = plan.objective, trial.objective
    sign = 1 if theirs.name == ours.name or theirs.maximize == ours.maximize else -1
    curve = [sign * each.value for each in Journal(trial.run).objective()]
    final = Result(len(curve), {**score.metrics, ours.name: sign * score.value})
    return EarlierPoint(flags, curve, final, State.PRUNED if score.is_partial else State.COMPLETED)


def of_operation(plan: Plan, search: SearchRecord) -> list[EarlierPoint]:
    """The points of the operation's other completed or pruned runs that lie in this space."""
    own, found = {trial.run.id for trial in search.trials}, defaultdict(list)
    by_source = plan.options.prev_trials == "sourcecode"
    wanted = _identity(search.run.proto, by_source)
    for run in Run.all():
        if run.id in own or run.status != State.COMPLETED.value:
            continue
        flags = plan.space.point_of(run.get("flags", {}))
        if flags and _identity(run, by_source) == wanted and (point := _point(plan, run, flags)):
            found[plan.space.key(flags)].append(point)
    return list(map(_mean, found.values()))


def _point(plan: Plan, run: Run, flags: Flags) -> EarlierPoint | None:
    objective = plan.objective
    curve = _curve(run, objective.name)
    if (value := _value(run, curve, objective, plan.options.rank_by)) is None:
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
