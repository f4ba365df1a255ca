"""Makes the searcher and the scheduler that a plan names. Tune is imported only if it is needed."""

import math

from guild_raytune.algorithms.grid_and_random import GridOrRandomSearcher
from guild_raytune.algorithms.scheduler import FifoScheduler, Scheduler
from guild_raytune.algorithms.searcher import Searcher
from guild_raytune.core.events import Allocation, Flags
from guild_raytune.core.trial_context import SyncSteps
from guild_raytune.search.plan import NO_CAP, Plan

_SYNC_SECONDS = 0.02  # steps that come faster than this are decided on while the trial goes on


def searcher(plan: Plan, earlier: dict[int, Flags]) -> Searcher:
    """`earlier` holds the configurations that the search has already, by their positions."""
    if plan.options.searcher == "random":
        return GridOrRandomSearcher(plan, earlier)
    from guild_raytune.algorithms.tune_searchers import TuneSearcher

    return TuneSearcher(plan, earlier)


def scheduler(plan: Plan, totals: Allocation) -> Scheduler:
    if plan.options.scheduler == "fifo" and plan.options.resize == "no":
        return FifoScheduler()
    from guild_raytune.algorithms import tune_schedulers

    return tune_schedulers.build(plan, totals)


def sync_steps(plan: Plan) -> SyncSteps:
    """The steps at which the plan's scheduler may end a trial."""
    options = plan.options
    steps = [options.max_steps, options.max_steps + 1] if options.max_steps else []
    if options.scheduler == "asha":
        rungs = math.log(NO_CAP / options.grace_period, options.reduction_factor)
        factors = (options.reduction_factor**k for k in range(int(rungs) + 1))
        steps += [math.ceil(options.grace_period * factor) for factor in factors]
    return SyncSteps(steps, None if options.scheduler in ("fifo", "asha") else _SYNC_SECONDS)
