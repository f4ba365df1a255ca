"""Builds the Tune scheduler that a plan asks for."""

import functools
import logging
import random
from collections.abc import Callable
from typing import Any

from ray.tune import schedulers
from ray.tune.schedulers import resource_changing_scheduler as resizing

from guild_raytune.algorithms.history import History
from guild_raytune.algorithms.searcher import Searcher
from guild_raytune.algorithms.tune.scheduler import AT_CHECKPOINT, LOSS, TuneScheduler
from guild_raytune.compat.ray import STEP
from guild_raytune.compat.ray.schedulers import settings_of
from guild_raytune.core import factories
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.errors import UsageError
from guild_raytune.core.values import Flags
from guild_raytune.plan.dimensions import Choice
from guild_raytune.plan.plan import NO_CAP, Plan

_DEFAULT_HORIZON = 81
_REFUSED = {
    resizing.ResourceChangingScheduler: "Name its base scheduler, and add resize=even or best.",
    schedulers.PopulationBasedTrainingReplay: "It replays the log of a Tuner. Use it in one.",
}


def build(history: History, totals: Allocation, searcher: Searcher) -> TuneScheduler:
    logging.getLogger("ray.tune").setLevel(logging.ERROR)
    scheduler = _base(plan := history.plan)
    if plan.options.resize != "no":
        scheduler = resizing.ResourceChangingScheduler(scheduler, _distribution(plan))
    return TuneScheduler(history, scheduler, totals, searcher)


def _horizon(plan: Plan) -> int:
    """The most steps that HyperBand plans for. It ends no trial there."""
    epochs = [plan.flags.get(name) for name in ("epochs", "max_epochs", "trainer.max_epochs")]
    return plan.options.max_steps or next((n for n in epochs if type(n) is int), _DEFAULT_HORIZON)


def _base(plan: Plan) -> Any:
    options, clock = plan.options, {"time_attr": STEP, "metric": LOSS, "mode": "min"}
    match options.scheduler:
        case "fifo":
            return schedulers.FIFOScheduler()
        case "asha":
            return schedulers.ASHAScheduler(
                **clock,
                max_t=NO_CAP,
                grace_period=options.grace_period,
                reduction_factor=options.reduction_factor,
            )
        case "median":  # only with `resize`, which wraps one of Tune's
            # With a finite time slice it pauses trials, and so would need checkpoints.
            return schedulers.MedianStoppingRule(
                **clock, grace_period=options.grace_period, min_time_slice=NO_CAP
            )
        case "hyperband":
            return schedulers.HyperBandScheduler(
                **clock,
                max_t=max(1, _horizon(plan)),
                reduction_factor=options.reduction_factor,
                stop_last_trials=False,
            )
        case "pbt":
            random.seed(plan.seed)  # PBT draws from the global generator
            return schedulers.PopulationBasedTraining(
                **clock,
                perturbation_interval=options.perturb_every,
                burn_in_period=options.grace_period,
                hyperparam_mutations=_mutations(plan),
                custom_explore_fn=functools.partial(_into_space, plan),
            )
    return _from_factory(plan)


def _from_factory(plan: Plan) -> Any:
    scheduler = factories.build("scheduler", plan.options.scheduler, schedulers.TrialScheduler)
    name, objective = f"the scheduler {type(scheduler).__name__}", plan.objective
    for kind, remedy in _REFUSED.items():
        if isinstance(scheduler, kind):
            raise UsageError(f"{name} cannot be used here. {remedy}")
    metric, mode, _, mutated = settings_of(scheduler)
    if metric not in (None, objective.name) and not mode:
        raise UsageError(f"{name} has the metric {metric} and no mode. Give it both.")
    if unknown := sorted(set(mutated) - set(plan.flags)):
        raise UsageError(
            f"{name} mutates {unknown[0]}, which is not a flag of this search. Give that flag a "
            "value or a function."
        )
    if mutated and plan.options.average_over:
        raise UsageError(f"{name} copies trials, which average-over does not allow. Drop either.")
    if mutated and plan.options.where:
        raise UsageError(f"{name} changes flags, so where would not hold. Drop either.")
    with factories.blaming(name):
        scheduler.set_search_properties(
            None if metric else objective.name, None if mode else objective.mode
        )
    return scheduler


def _mutations(plan: Plan) -> dict[str, Any]:
    """A list may set the model's shape, which a copied checkpoint fixes. So lists are mutated only
    where there is nothing else."""
    dimensions, rng = plan.space.dimensions, random.Random(plan.seed)
    return {
        name: list(d.values) if isinstance(d, Choice) else functools.partial(d.sample, rng)
        for name, d in dimensions.items()
        if name not in plan.space.lists or plan.space.is_grid
    }


def _into_space(plan: Plan, flags: Flags) -> Flags:
    dimensions = plan.space.dimensions.items()
    return flags | {n: d.nearest(flags[n]) for n, d in dimensions if not isinstance(d, Choice)}


def _distribution(plan: Plan) -> Callable[..., Any]:
    options = plan.options
    if options.resize_workers:
        increase = {"CPU": options.cpus_per_trial, "GPU": options.gpus_per_trial}
    else:
        increase = options.resize_by or {"GPU" if options.gpus_per_trial else "CPU": plan.workers}
    settings: dict[str, Any] = {
        "add_bundles": options.resize_workers,
        "increase_by": increase,
        "increase_by_times": options.resize_times or -1,
        "reserve_resources": options.resize_reserve,
    }
    if options.resize == "even":
        distribute = resizing.DistributeResources(**settings)
    else:
        distribute = resizing.DistributeResourcesToTopJob(**settings, metric=LOSS, mode="min")

    def at_checkpoints(controller: Any, trial: Any, result: Any, scheduler: Any) -> Any:
        return distribute(controller, trial, result, scheduler) if result[AT_CHECKPOINT] else None

    return at_checkpoints
