"""Settles what a trial holds, where the user has left that open."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from guild_raytune.compat.guild.launch import Launch
from guild_raytune.core.allocation import Allocation
from guild_raytune.launch import gpu_use
from guild_raytune.launch.trial_source import TrialSource
from guild_raytune.plan.options import AUTO, PER_TRIAL
from guild_raytune.plan.plan import Plan
from guild_raytune.resources import fit, gpus
from guild_raytune.resources.capacity import Capacity
from guild_raytune.store.search import load_plan

CPUS, GPUS = PER_TRIAL


def choose(plan: Plan, launch: Launch) -> Plan:
    """For `guild run`. A search that is staged, or on a cluster, is settled when it starts."""
    given = launch.given_options
    if launch.stored_plan:  # it keeps what it had, unless the command says otherwise
        stored = load_plan(launch.stored_plan).given_options
        kept = {name: stored[name] for name in PER_TRIAL if name in stored and name not in given}
        plan = plan.changed(kept | {n: AUTO for n in PER_TRIAL if given.get(n, 0) is None})
    else:
        plan = plan.changed({name: plan.given_options.get(name, AUTO) for name in PER_TRIAL})
    if plan.options.gpu_by and plan.given_options.get(GPUS) == AUTO:
        plan = plan.changed({GPUS: 1})
    if launch.starts_trials and launch.definition and not plan.options.address:
        return settle(plan, launch.definition.project_dir, launch.command, launch.env)
    return plan


def settle(
    plan: Plan,
    source_dir: Path,
    command: list[str],
    env: Mapping[str, str],
    nodes_at: Callable[[str], list[fit.Resources]] | None = None,
) -> Plan:
    """Puts numbers in place of `auto`. `nodes_at` asks a cluster for its nodes."""
    if AUTO not in map(plan.given_options.get, PER_TRIAL):
        return plan
    options, flags = plan.options, plan.flags | next(iter(plan.rows), {})
    visible = len(gpus.detect(env)) if options.num_gpus is None else options.num_gpus
    usable = options.gpus_per_trial
    if plan.given_options.get(GPUS) == AUTO and (visible or options.address):
        usable = gpu_use.count(TrialSource(source_dir, command, flags), flags)
    if usable and options.address and nodes_at:
        nodes = nodes_at(options.address)
        most = max((fit.totals([node], options).gpus for node in nodes), default=0)
        return _with_cpus(_with_gpus(plan, usable, int(most)), nodes)
    # Busy GPUs count here. If too few are free, the search says so, and does not train on CPUs.
    plan = _with_gpus(plan, usable, visible)
    capacity = Capacity.of_this_machine(plan.options, env)
    return _with_cpus(plan, [{"CPU": capacity.cpus, "GPU": len(capacity.devices)}])


def _with_gpus(plan: Plan, usable: float, present: int) -> Plan:
    """`present` is the most that one machine has."""
    if plan.given_options.get(GPUS) != AUTO:
        return plan
    if plan.workers > 1:
        return plan.changed({GPUS: int(bool(usable) and present >= plan.workers)})
    return plan.changed({GPUS: min(usable, present)})


def _with_cpus(plan: Plan, nodes: Sequence[fit.Resources]) -> Plan:
    """So many that on each node the CPUs suffice for all the trials that its GPUs can hold."""
    if plan.given_options.get(CPUS) != AUTO:
        return plan
    request, shares = Allocation(1, plan.options.gpus_per_trial, plan.workers), []
    for node in nodes if request.gpus else ():
        if trials := fit.trials_on(request, {"CPU": 10**6, "GPU": node.get("GPU", 0)}):
            shares.append(node.get("CPU", 0) / trials / plan.workers)
    if (cpus := plan.options.num_cpus) and shares:  # on a cluster it is a limit for all nodes
        held = fit.totals(nodes, plan.options).gpus
        trials = fit.trials_on(request, {"CPU": 10**6, "GPU": held})
        shares.append(cpus / max(1, trials) / plan.workers)
    share = min(filter(None, shares), default=1)
    if share < 1 and request.gpus >= 1:  # rather than leave a GPU idle
        return plan.changed({CPUS: max(0.01, math.floor(share * 100) / 100)})
    return plan.changed({CPUS: max(1, int(share))})
