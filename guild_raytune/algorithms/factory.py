"""Makes the searcher and the scheduler that a plan names. Tune is imported only if it is needed."""

import math

from guild_raytune.algorithms.grid_and_random import GridOrRandomSearcher
from guild_raytune.algorithms.scheduler import RUNGS, FifoScheduler, Scheduler
from guild_raytune.algorithms.searcher import Searcher
from guild_raytune.core.events import Allocation, Flags
from guild_raytune.core.options import FACTORY
from guild_raytune.core.trial_context import SyncSteps
from guild_raytune.search.plan import NO_CAP, Plan

_SYNC_SECONDS = 0.02  # steps that come faster than this are decided on while the trial goes on


def searcher(plan: Plan, earlier: dict[int, Flags]) -> Searcher:
    """`earlier` holds the configurations that the search has already, by their positions."""
    match plan.options.searcher:
        case "random":
            return GridOrRandomSearcher(plan, earlier)
        case "auto":
            from guild_raytune.algorithms.auto.searcher import AutoSearcher

            return AutoSearcher(plan, earlier)
        case "optuna":
            from guild_raytune.algorithms.optuna_searcher import OptunaSearcher

            return OptunaSearcher(plan, earlier)
    from guild_raytune.algorithms.tune_searchers import TuneSearcher

    return TuneSearcher(plan, earlier)


def scheduler(plan: Plan, totals: Allocation, searcher: Searcher) -> Scheduler:
    made = _scheduler(plan, totals)
    if FACTORY.fullmatch(plan.options.searcher):
        from guild_raytune.algorithms import tune_schedulers

        tune_schedulers.connect(made, searcher)
    return made


def _scheduler(plan: Plan, totals: Allocation) -> Scheduler:
    match plan.options.scheduler, plan.options.resize:
        case "fifo", "no":
            return FifoScheduler()
        case "auto", "no":
            from guild_raytune.algorithms.auto.scheduler import AutoScheduler

            return AutoScheduler(plan)
        case "median", "no":
            from guild_raytune.algorithms.median import MedianScheduler

            return MedianScheduler(plan)
    from guild_raytune.algorithms import tune_schedulers

    return tune_schedulers.build(plan, totals)


def sync_steps(plan: Plan) -> SyncSteps:
    """The steps at which the plan's scheduler, or its budget, may end a trial."""
    options = plan.options
    steps = [options.max_steps, options.max_steps + 1] if options.max_steps else []
    if options.scheduler == "asha":
        rungs = math.log(NO_CAP / options.grace_period, options.reduction_factor)
        factors = (options.reduction_factor**k for k in range(int(rungs) + 1))
        steps += [math.ceil(options.grace_period * factor) for factor in factors]
    steps += RUNGS if options.scheduler == "auto" else []
    is_any_step = options.step_budget or options.scheduler not in ("fifo", "asha", "auto")
    return SyncSteps(steps, _SYNC_SECONDS if is_any_step else None)
