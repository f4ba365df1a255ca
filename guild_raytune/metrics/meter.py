"""Measures what an attempt's processes use: time, CPUs, memory and GPUs."""

import contextlib
import time
from collections.abc import Mapping
from pathlib import Path

import psutil

from guild_raytune.core import measurements as names
from guild_raytune.core.allocation import Allocation
from guild_raytune.metrics.gpu_meter import GpuMeter

_MB = 1 << 20
_SHARE = 0.001  # of a core that sampling may take
_FIRST_SECONDS, _LONGEST_SECONDS = 0.1, 5


class Meter:
    """The trial's processes are the descendants of its supervisor."""

    def __init__(self, allocation: Allocation, pid: int, resident: float, forked: bool) -> None:
        """`resident` is the supervisor's own memory, with which each of its forks begins."""
        self._pid, self._gpus = pid, GpuMeter(allocation)
        self._began = self._sampled = time.monotonic()
        self._ended: float | None = None
        self._cpu_seconds = self._waited = self._peak = 0.0
        self._inherited, self._is_forked = resident, forked
        self.next_sample = self._began + _FIRST_SECONDS

    def sample(self) -> None:
        began = time.thread_time()
        with contextlib.suppress(psutil.Error, OSError):  # one has ended; the next sample will do
            supervisor = psutil.Process(self._pid)
            self._measure(supervisor, supervisor.children(recursive=True))
        now, cost = time.monotonic(), time.thread_time() - began
        self.next_sample = now + max(min(now - self._began, _LONGEST_SECONDS), cost / _SHARE)

    def _measure(self, supervisor: psutil.Process, tree: list[psutil.Process]) -> None:
        """The largest process counts whole, and the others with what they do not share."""
        resident = sorted((each.memory_info().rss, each.pid, each) for each in tree)
        others = sum(each.memory_full_info().uss for *_, each in resident[:-1])
        if resident:
            self._peak = max(self._peak, resident[-1][0] + others)
        of_ended = sum(supervisor.cpu_times()[2:4])
        self._cpu_seconds = of_ended + sum(sum(each.cpu_times()[:4]) for each in tree)
        self._sampled = time.monotonic()
        self._gpus.sample({each.pid for each in tree})
        waits = (Path(f"/proc/{each.pid}/schedstat").read_text().split()[1] for each in tree)
        self._waited = max([self._waited, *(int(wait) / 1e9 for wait in waits)])

    def finish(self, cpu_seconds: float, largest: float) -> None:
        """With the kernel's own account. `largest` is the peak of any one process."""
        self._ended = self._sampled = time.monotonic()
        self._cpu_seconds = cpu_seconds
        # A process that execs keeps the peak that it had before, which is the supervisor's.
        if self._is_forked or largest > 1.1 * self._inherited or not self._peak:
            self._peak = max(self._peak, largest)

    def values(self, earlier: Mapping[str, float]) -> dict[str, float]:
        """Of the whole trial so far, given those of its earlier attempts."""
        seconds = (self._ended or time.monotonic()) - self._began
        sampled, own = max(self._sampled - self._began, 1e-3), self._peak
        if self._is_forked:
            own -= self._inherited
        values = {
            names.CPUS_USED: self._cpu_seconds / sampled,
            names.CPU_WAIT: min(1, self._waited / sampled),
            names.PEAK_MEMORY: max(0, own) / _MB,
        } | self._gpus.values
        before = earlier.get(names.SECONDS, 0)
        for name in values.keys() & earlier.keys():
            mean = (values[name] * seconds + earlier[name] * before) / (seconds + before)
            values[name] = max(values[name], earlier[name]) if name in names.PEAKS else mean
        return {names.SECONDS: before + seconds} | values
