"""Asks NVML how busy a trial keeps its GPUs, and how much of their memory it takes."""

import contextlib
import functools
import time
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from guild_raytune.core import measurements
from guild_raytune.core.allocation import Allocation
from guild_raytune.resources.gpus import handle


@functools.cache
def _nvml() -> Any:
    """None where there is no NVIDIA driver."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    return pynvml


class GpuMeter:
    """Memory is that of the trial's own processes. So is the load, unless it holds a GPU whole.

    NVML may name processes by the host's ids, and then a container gets no figure for memory.
    """

    def __init__(self, allocation: Allocation) -> None:
        self._devices, self._is_whole = set(allocation.devices), allocation.gpus >= 1
        self._busy, self._memory, self._last = 0.0, 0.0, time.time()
        self._seconds = 0.0  # for which `_busy` has been summed

    def sample(self, pids: Collection[int]) -> None:
        if not self._devices or not (nvml := _nvml()):
            return
        now, since, readings = time.time(), self._last, defaultdict[str, list[float]](list)
        for name in self._devices:
            for kind, read in (("memory", self._used), ("busy", self._utilization)):
                with contextlib.suppress(nvml.NVMLError):  # a MIG slice has no utilization
                    readings[kind] += read(nvml, handle(nvml, name), pids, since)
        self._memory, self._last = max(self._memory, sum(readings["memory"])), now
        if readings["busy"] and (self._memory or self._is_whole):
            self._busy += sum(readings["busy"]) / len(self._devices) * (now - since)
            self._seconds += now - since

    def _used(self, nvml: Any, device: Any, pids: Collection[int], _since: float) -> list[float]:
        running = nvml.nvmlDeviceGetComputeRunningProcesses(device)
        return [each.usedGpuMemory or 0 for each in running if each.pid in pids]

    def _utilization(
        self, nvml: Any, device: Any, pids: Collection[int], since: float
    ) -> list[float]:
        if self._is_whole:
            return [nvml.nvmlDeviceGetUtilizationRates(device).gpu]
        samples = nvml.nvmlDeviceGetProcessUtilization(device, int(since * 1e6))
        return [sum({each.pid: each.smUtil for each in samples if each.pid in pids}.values())]

    @property
    def values(self) -> dict[str, float]:
        found = {measurements.PEAK_GPU_MEMORY: self._memory / (1 << 20)} if self._memory else {}
        if self._seconds:
            found[measurements.GPU_UTIL] = self._busy / self._seconds
        return found
