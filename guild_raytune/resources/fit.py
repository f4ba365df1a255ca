"""Whether a request can ever be met: on this machine, on a cluster, or under a script's Tuner.

Amounts are by Ray's names, such as `CPU` and `GPU`. A bundle is what must lie on one node.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from guild_raytune.core.allocation import Allocation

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
        for kind, amount in wanted.items():
            largest = max((node.get(kind, 0) for node in fitting), default=0)
            needed, total = (sum(each.get(kind, 0) for each in group) for group in (bundles, nodes))
            can_grow = any(node.get(kind) for node in launchable)
            fitting = [node for node in fitting if amount <= node.get(kind, 0) + 1e-6]
            if not fitting or (needed > total + 1e-6 and not can_grow):
                return Shortfall(kind, needed, total, largest)
    return None
