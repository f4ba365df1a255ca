"""Chooses the GPUs and cores of each trial. Ray counts them, but offers no way to choose."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace

from guild_raytune.core.allocation import Allocation
from guild_raytune.resources.cpus import Cpu

WHOLE = 10_000  # Ray's own resolution. Integers, so that shares add up exactly.


def _units(amount: float) -> int:
    return int(amount * WHOLE + 1e-6)


def choose_devices(
    loads: Sequence[int], share: int, count: int, pack: bool, group: int | None = None
) -> tuple[int, ...] | None:
    """The positions of `count` devices with room for `share` each, or None.

    With `group`, only the group-th run of `count` devices will do, wrapping around.
    """
    if group is None:
        order = sorted(range(len(loads)), key=lambda i: -loads[i] if pack else loads[i])
    else:
        first = group % (len(loads) // count) * count
        order = list(range(first, first + count))
    free = [position for position in order if loads[position] + share <= WHOLE]
    return tuple(sorted(free[:count])) if len(free) >= count else None


def choose_cores(
    free: Collection[Cpu], count: int, levels: tuple[str, ...] = ("node", "core")
) -> list[Cpu]:
    """`count` of the CPUs, on as few NUMA nodes, and then as few physical cores, as can be."""
    if not levels:
        return sorted(free)[:count]
    by_level = defaultdict(list)
    for cpu in sorted(free):
        by_level[getattr(cpu, levels[0])].append(cpu)
    groups, chosen = list(by_level.values()), list[Cpu]()
    while (needed := count - len(chosen)) > 0:
        # The tightest group that is enough leaves whole groups for later trials.
        enough = [group for group in groups if len(group) >= needed]
        group = min(enough, key=len) if enough else max(groups, key=len)
        groups.remove(group)
        chosen += choose_cores(group, min(needed, len(group)), levels[1:])
    return chosen


class ResourcePool:
    """Who holds what on one machine. With `cores`, each trial is pinned to some of its own."""

    def __init__(
        self, cpus: float, devices: Sequence[str], pack: bool, cores: Sequence[Cpu] = ()
    ) -> None:
        self._devices, self._loads, self._pack = devices, [0] * len(devices), pack
        self._free_cpus = _units(cpus)
        self._free_cores, self._pins = set(cores), bool(cores)
        self._held: dict[Hashable, tuple[int, int, tuple[int, ...], list[Cpu]]] = {}

    def reserve(
        self, holder: Hashable, request: Allocation, group: int | None = None
    ) -> Allocation | None:
        """The request with its devices and cores filled in, or None if it must wait."""
        cpus, share = _units(request.total_cpus), _units(min(request.gpus, 1))
        count = math.ceil(request.gpus) * request.workers
        pinned = math.ceil(request.total_cpus) if self._pins else 0
        if cpus > self._free_cpus or count > len(self._loads) or pinned > len(self._free_cores):
            return None
        positions = choose_devices(self._loads, share, count, self._pack, group) if count else ()
        if positions is None:
            return None
        cores = choose_cores(self._free_cores, pinned)
        self._held[holder] = cpus, share, positions, cores
        self._free_cpus -= cpus
        for position in positions:
            self._loads[position] += share
        self._free_cores.difference_update(cores)
        return replace(
            request,
            devices=tuple(dict.fromkeys(self._devices[position] for position in positions)),
            cores=tuple(sorted(cpu.id for cpu in cores)),
        )

    def release(self, holder: Hashable) -> None:
        cpus, share, positions, cores = self._held.pop(holder)
        self._free_cpus += cpus
        for position in positions:
            self._loads[position] -= share
        self._free_cores.update(cores)
