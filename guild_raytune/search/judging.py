"""Who judges the steps of a plan's trials, and at which of them a trial waits for the verdict."""

import math

from guild_raytune.events import Allocation
from guild_raytune.rayapi.referee import Referee
from guild_raytune.search.plan import NO_CAP, Plan
from guild_raytune.trial.client import Holds

_HOLD_SECONDS = 0.02  # steps that come faster than this are judged while the trial goes on


def referee(plan: Plan, totals: Allocation) -> Referee:
    if plan.options.scheduler == "fifo" and plan.options.resize == "no":
        return Referee(plan.request)
    from guild_raytune.search import schedulers  # which imports Tune

    return schedulers.referee(plan, totals)


def holds(plan: Plan) -> Holds:
    options = plan.options
    steps = [options.max_steps] if options.max_steps else []
    if options.scheduler == "asha":
        rungs = math.log(NO_CAP / options.grace_period, options.reduction_factor)
        factors = (options.reduction_factor**k for k in range(int(rungs) + 1))
        steps += [math.ceil(options.grace_period * factor) for factor in factors]
    return Holds(steps, None if options.scheduler in ("fifo", "asha") else _HOLD_SECONDS)
