"""Whether a request fits, and how often: on this machine, a cluster, or under a script's Tuner.

A node is its resources by Ray's names, such as `CPU` and `GPU`. A bundle must lie on one node.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from guild_raytune.core.allocation import Allocation
from guild_raytune.core.errors import UsageError
from guild_raytune.core.text import amount
from guild_raytune.plan.options import Options

Resources = Mapping[str, float]


@dataclass(frozen=True)
class Shortfall:
    kind: str
    needed: float
    total: float  # of the nodes that exist
    largest: float  # on one node that has the rest of the bundle, or else on any


def bundle(request: Allocation) -> dict[str, float]:
    """Workers never share a GPU, which NCCL refuses."""
    gpus = math.ceil(request.gpus) * request.workers if request.workers > 1 else request.gpus
    return {"CPU": request.total_cpus, "GPU": gpus}


def shortfall(
    bundles: Sequence[Resources], nodes: Sequence[Resources], launchable: Sequence[Resources] = ()
) -> Shortfall | None:
    """The first resource that is short. An autoscaler may add any number of `launchable` nodes."""
    for wanted in bundles:
        fitting = [*nodes, *launchable]
        for kind, asked in wanted.items():
            largest = max((node.get(kind, 0) for node in fitting), default=0)
            needed, total = (sum(each.get(kind, 0) for each in group) for group in (bundles, nodes))
            can_grow = any(node.get(kind) for node in launchable)
            fitting = [node for node in fitting if asked <= node.get(kind, 0) + 1e-6]
            if not fitting or (needed > total + 1e-6 and not can_grow):
                return Shortfall(kind, needed, total, largest)
    return None


def trials_on(request: Allocation, node: Resources) -> int:
    """How many such trials the node holds at once."""
    count = int(node.get("CPU", 0) / request.total_cpus + 1e-6)
    gpus, needed = int(node.get("GPU", 0)), bundle(request)["GPU"]
    if needed >= 1:
        return min(count, gpus // math.ceil(needed))
    return min(count, gpus * int(1 / needed + 1e-6)) if needed else count


def _caps(options: Options) -> Resources:
    gpus = 10**6 if options.num_gpus is None else options.num_gpus
    return {"CPU": options.num_cpus or 10**6, "GPU": gpus}


def totals(nodes: Sequence[Resources], options: Options) -> Allocation:
    cpus, gpus = (
        min(sum(n.get(kind, 0) for n in nodes), cap) for kind, cap in _caps(options).items()
    )
    return Allocation(int(cpus), int(gpus))


def slots(
    request: Allocation,
    nodes: Sequence[Resources],
    launchable: Sequence[Resources],
    options: Options,
) -> int:
    """With an autoscaler, a node's worth more than fit: pending trials are what makes it grow."""
    count = sum(trials_on(request, node) for node in nodes)
    count += max((trials_on(request, node) for node in launchable), default=0)
    return max(1, min(count, trials_on(request, _caps(options))))


def notices(request: Allocation, totals: Allocation) -> list[str]:
    """What a trial holds. Without GPUs there is little to choose."""
    if not totals.gpus:
        return []
    line = f"Each trial gets {request.describe()}"
    if request.gpus:
        return [f"{line} (cpus-per-trial and gpus-per-trial change that)"]
    return [f"{line}; if the script can use a GPU, add -Fo gpus-per-trial=1"]


def check_cluster(request: Allocation, nodes: Sequence[Resources], options: Options) -> None:
    needed = f"{amount(request.total_cpus, 'CPU')} and {amount(request.total_gpus, 'GPU')}"
    bundles = [bundle(request)]
    if shortfall(bundles, [_caps(options)]):
        raise UsageError(
            f"a trial needs {needed}, more than num-cpus or num-gpus allows. Raise them."
        )
    if shortfall(bundles, nodes):
        raise UsageError(
            f"a trial needs {needed} on one node, and no node of the cluster has both; the most "
            f"on one are {amount(max((n.get('CPU', 0) for n in nodes), default=0), 'CPU')} and "
            f"{amount(max((n.get('GPU', 0) for n in nodes), default=0), 'GPU')}. Lower "
            "cpus-per-trial or gpus-per-trial."
        )


def gpu_bundles(request: Allocation, nodes: Sequence[Resources]) -> list[dict[str, float]]:
    """For each GPU that can be used, itself and the CPUs of the trials that would share it."""
    bundles = []
    for node in nodes:
        count, gpus = trials_on(request, node), int(node.get("GPU", 0))
        shares = (len(range(gpu, count, gpus)) for gpu in range(gpus))  # dealt out in turn
        bundles += [{"GPU": 1.0, "CPU": share * request.cpus} for share in shares if share]
    return bundles
