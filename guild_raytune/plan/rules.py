"""Refuses a plan that cannot work, before any work starts."""

import re
import shlex
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from guild_raytune.core import metric_names
from guild_raytune.core.errors import UsageError
from guild_raytune.core.rule import AUTO
from guild_raytune.core.text import did_you_mean
from guild_raytune.plan.goals import SEVERAL_OBJECTIVES
from guild_raytune.plan.plan import MAX_TRIALS, Plan
from guild_raytune.plan.space import MOST_LISTED

MAX_POPULATION = 1_000
AS_GIVEN = "If you mean it as it is, add -Fo rank-by=last."

_FORMULA = re.compile(r"\*|\s\+\s|,\s?[A-Za-z]")  # `a+b` and `a - b` may be names


def check(plan: Plan) -> None:
    options = plan.options
    _check_list_flag(plan, "average-over", options.average_over)
    _check_list_flag(plan, "gpu-by", options.gpu_by)
    if plan.max_trials is not None and plan.max_trials < 1:
        raise UsageError(f"the number of trials must be 1 or more, but is {plan.max_trials}")
    limit = MAX_POPULATION if plan.scheduler.pauses else MAX_TRIALS
    for space in plan.spaces:
        space.check_conditions()
    for broken, message in _where_rules(plan):
        if broken:
            raise UsageError(message)
    if plan.trials > limit:
        raise UsageError(
            f"this search has {plan.trials:,} trials, and the limit with "
            f"{options.scheduler} is {limit:,}. Use -m to run a sample of them."
        )
    for broken, message in [*_rules(plan), *_goal_rules(plan)]:
        if broken:
            raise UsageError(message)
    if options.rank_by == AUTO and (problem := wrong_direction(plan)):
        raise UsageError(f"{problem} {AS_GIVEN}")


def wrong_direction(plan: Plan) -> str:
    """What is amiss, if an objective's name says that it goes the other way."""
    for index, each in enumerate(plan.goals.objectives):
        if metric_names.is_higher_better(each.name) == (not each.maximize):
            better, verb = ("lower", "minimize") if each.maximize else ("higher", "maximize")
            name = shlex.quote(each.name)
            remedy = f"-Fo also-{verb}={name}" if index else f"--{verb} {name}"
            return f"the direction looks wrong, since a {better} {name} is better. Use {remedy}."
    return ""


def _check_list_flag(plan: Plan, option: str, name: str | None) -> None:
    lists = [flag for flag, value in plan.flags.items() if isinstance(value, list) and value]
    if name and (name not in lists or any(name in row for row in plan.rows)):
        raise UsageError(
            f"{option} must name a flag that is given as a list, and '{name}' is not one."
            f"{did_you_mean(name, set(lists) - {name})} The lists are: "
            f"{', '.join(lists) or 'none'}."
        )


def _rules(plan: Plan) -> Iterator[tuple[Any, str]]:
    o = plan.options
    adaptive = plan.searcher.adapts
    yield (
        (module := plan.searcher.needs_module) and not find_spec(module),
        f"searcher={o.searcher} needs a library. Install it with 'pip install {module}', which the "
        f"extra guild-raytune[{module}] also does.",
    )
    yield (
        plan.rows and (adaptive or plan.scheduler.clones),
        "a batch file fixes the trials, so no searcher or pbt can choose them. Drop either.",
    )
    yield (
        not (plan.space.dimensions or plan.searcher.is_custom)
        and (adaptive or plan.scheduler.clones),
        f"{o.searcher if adaptive else 'pbt'} has nothing to search. Give a flag a list or a "
        "function, such as lr='loguniform[1e-4:1e-1]'.",
    )
    yield (
        o.prev_trials != "batch" and not adaptive,
        "prev-trials needs a searcher that learns. Add searcher=auto.",
    )
    yield (
        o.average_over and plan.scheduler.clones,
        "pbt copies one trial into another, and average-over makes several of each "
        "configuration. Drop one of them.",
    )
    yield (
        o.resize != "no" and not plan.scheduler.can_resize,
        f"resize does not work with scheduler={o.scheduler}. Add scheduler=asha.",
    )
    yield o.pass_env and not o.address, "pass-env is for a cluster. Set address, or drop it."
    yield (
        o.address and (o.pin_cpus or o.gpu_order or o.gpu_by or o.resize != "no"),
        "pin-cpus, gpu-order, gpu-by and resize need a machine whose cores and GPUs the search "
        "alone hands out, and on a cluster Ray does that. Drop them, or drop address.",
    )
    yield o.gpu_by and not o.gpus_per_trial, "gpu-by needs GPUs to place. Set gpus-per-trial."
    yield (
        o.keep_checkpoints == 0 and (plan.scheduler.pauses or o.resize != "no"),
        "pbt, hyperband and resize continue trials from checkpoints. Drop keep-checkpoints=0.",
    )
    yield (
        o.max_steps and o.grace_period > o.max_steps,
        f"grace-period is {o.grace_period}, but max-steps ends trials after {o.max_steps}. "
        "Lower grace-period.",
    )
    yield (
        o.resize == "no"
        and (o.resize_by or o.resize_times or o.resize_reserve or o.resize_workers),
        "the resize-* options do nothing alone. Add resize=even or resize=best.",
    )
    yield (
        o.resize != "no" and (o.average_over or o.gpu_by or o.gpus_per_trial % 1),
        "resize works with whole GPUs, and without average-over or gpu-by. Drop one of them.",
    )
    yield (
        (o.resize_by or {}).get("GPU", 0) % 1,
        "resize-by adds whole GPUs only. Round its GPU amount.",
    )
    yield (
        o.resize_workers and o.resize_by,
        "resize-workers adds workers of cpus-per-trial and gpus-per-trial. Drop resize-by.",
    )


def _where_rules(plan: Plan) -> Iterator[tuple[Any, str]]:
    space = plan.space
    if not (where := space.where):
        return
    yield (
        averaged := min(where.names & set(plan.averaged), default=""),
        f"each configuration runs with every value of {averaged}, so where cannot name it.",
    )
    yield (
        plan.scheduler.clones or plan.searcher.is_custom,
        "where cannot hold for flags that pbt or a searcher of your own chooses. Drop either.",
    )
    yield (
        plan.rows and any(each.lists and not each.is_grid for each in plan.spaces),
        "with where and a batch file, flags may be lists or functions, but not both. Write each "
        "list as choice[A:B].",
    )
    few = "no" if space.size == 0 else "no or almost no"
    yield (
        not space.is_met,
        f"{few} configuration meets where='{where.text}'. Change it, or the values of "
        f"{', '.join(sorted(where.names))}.",
    )
    is_whole = plan.rows or not (plan.max_trials or plan.options.has_budget or plan.searcher.adapts)
    yield (
        is_whole and any(each.is_grid and not each.size for each in plan.spaces),
        f"where can go through a grid of at most {MOST_LISTED:,} points. Give the flags fewer "
        "values, or draw from them with -m and no batch file.",
    )


def _goal_rules(plan: Plan) -> Iterator[tuple[Any, str]]:
    o, goals = plan.options, plan.goals
    names = [objective.name for objective in goals.objectives]
    for name in names:
        yield (
            _FORMULA.search(name),
            f"an objective is one scalar, but '{name}' is a formula or list. {SEVERAL_OBJECTIVES}",
        )
        yield names.count(name) > 1, f"{name} is named as an objective twice. Keep one."
    yield (
        not goals.is_plain and plan.scheduler.pauses,
        f"{o.scheduler} ranks trials by one objective, and would drop those that are ahead on "
        "another or meet a requirement. Use scheduler=auto, asha or median.",
    )
    for each in o.when:
        yield (
            o.average_over in (each.flag, each.parent) or o.gpu_by == each.flag,
            "when cannot name the flag of average-over, or make that of gpu-by conditional.",
        )
    yield (
        o.when and plan.scheduler.clones,
        "pbt changes the flags of a running trial, which when would take away. Drop either.",
    )
