"""Chooses the GPUs and cores of each trial. Ray counts them, but offers no way to choose."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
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


def choose_cores(free: Sequence[Cpu], count: int) -> tuple[Cpu, ...] | None:
    """`count` CPUs on as few NUMA nodes, and then as few physical cores, as can be."""
    if len(free) < count:
        return None
    return tuple(_gather(free, count, ("node", "core")))


def _gather(free: Sequence[Cpu], count: int, levels: tuple[str, ...]) -> list[Cpu]:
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
        chosen += _gather(group, min(needed, len(group)), levels[1:])
    return chosen


class ResourcePool:
    """Who holds what on one machine."""

    def __init__(
        self, cpus: float, devices: Sequence[str], pack: bool, cores: Sequence[Cpu] | None = None
    ) -> None:
        self.loads = [0] * len(devices)
        self._free_cpus = _units(cpus)
        self._devices, self._pack = devices, pack
        self._free_cores = None if cores is None else set(cores)
        self._held: dict[Hashable, tuple[int, int, tuple[int, ...], tuple[Cpu, ...]]] = {}

    def reserve(
        self, holder: Hashable, request: Allocation, group: int | None = None
    ) -> Allocation | None:
        """The request with its devices and cores filled in, or None if it must wait."""
        cpus, share = _units(request.total_cpus), _units(min(request.gpus, 1))
        count = math.ceil(request.gpus) * request.workers
        if cpus > self._free_cpus or count > len(self.loads):
            return None
        positions = choose_devices(self.loads, share, count, self._pack, group) if count else ()
        cores: tuple[Cpu, ...] | None = ()
        if self._free_cores is not None:
            cores = choose_cores(list(self._free_cores), math.ceil(request.total_cpus))
        if positions is None or cores is None:
            return None
        self._held[holder] = cpus, share, positions, cores
        self._free_cpus -= cpus
        for position in positions:
            self.loads[position] += share
        if self._free_cores is not None:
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
            self.loads[position] -= share
        if self._free_cores is not None:
            self._free_cores.update(cores)
