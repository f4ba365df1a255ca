"""Makes the searcher and the scheduler that a plan names. Each is imported only if it is needed."""

import math
from typing import Any

from guild_raytune.algorithms.history import History
from guild_raytune.algorithms.scheduler import RUNGS, Scheduler
from guild_raytune.algorithms.searcher import Searcher
from guild_raytune.core import factories
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.errors import UsageError
from guild_raytune.core.trial_context import SyncSteps
from guild_raytune.plan import traits
from guild_raytune.plan.plan import NO_CAP, Plan

_SYNC_SECONDS = 0.02  # steps that come faster than this are decided on while the trial goes on


def build(history: History, totals: Allocation) -> tuple[Searcher, Scheduler]:
    """Only Tune's schedulers can resize, and only they can speak to a searcher."""
    plan = history.plan
    searcher = _load(plan.searcher.builder)(history)
    if plan.options.resize != "no" or plan.scheduler.builder == traits.TUNE_SCHEDULER:
        scheduler = _load(traits.TUNE_SCHEDULER)(history, totals, searcher)
    else:
        scheduler = _load(plan.scheduler.builder)(history)
    if getattr(searcher, "is_for_bohb", False) and not getattr(scheduler, "is_for_bohb", False):
        raise UsageError(
            "the searcher TuneBOHB learns only from the scheduler HyperBandForBOHB. Name a "
            "function that returns one with scheduler=module:factory."
        )
    return searcher, scheduler


def _load(builder: str) -> Any:
    return factories.load("builder", f"{__package__}.{builder}")


def sync_steps(plan: Plan) -> SyncSteps:
    """The steps at which the plan's scheduler, or its budget, may end a trial."""
    options, decides_at = plan.options, plan.scheduler.decides_at
    steps = [options.max_steps, options.max_steps + 1] if options.max_steps else []
    if decides_at == "rungs":
        steps += RUNGS
    elif decides_at == "halvings":
        rungs = math.log(NO_CAP / options.grace_period, options.reduction_factor)
        factors = (options.reduction_factor**k for k in range(int(rungs) + 1))
        steps += [math.ceil(options.grace_period * factor) for factor in factors]
    is_any_step = options.step_budget or decides_at == "any step"
    return SyncSteps(steps, _SYNC_SECONDS if is_any_step else None)
