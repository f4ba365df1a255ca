"""What a search has to give out, and whether a trial's request fits it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from guild_raytune.core.allocation import Allocation
from guild_raytune.core.errors import UsageError
from guild_raytune.core.text import amount
from guild_raytune.plan.options import Options
from guild_raytune.resources import cpus, environment, fit, gpus
from guild_raytune.resources.cpus import CpuLimits
from guild_raytune.resources.placement import ResourcePool


@dataclass(frozen=True)
class Capacity:
    cpus: int
    devices: tuple[str, ...]
    limits: CpuLimits
    visible: tuple[str, ...]  # the GPUs that were detected
    busy: tuple[str, ...] = ()  # those of them that are left to other processes

    @classmethod
    def of_this_machine(cls, options: Options, env: Mapping[str, str]) -> "Capacity":
        limits, visible = cpus.detect(env, cpus.current_mask()), gpus.detect(env)
        devices = gpus.arrange(visible, options.num_gpus, options.gpu_order)
        busy = tuple[str, ...]()
        if options.uses_gpus and devices and visible and gpus.VISIBLE not in env:
            ordered = gpus.arrange(visible, None, options.gpu_order)
            busy = gpus.in_use(ordered[len(options.gpu_order) :])
            in_turn = gpus.arrange(visible, max(len(devices), len(visible)), options.gpu_order)
            devices = tuple(each for each in in_turn if each not in busy)[: len(devices)]
        return cls(options.num_cpus or limits.count, devices, limits, visible, busy)

    def resource_pool(self, options: Options) -> ResourcePool:
        cores = cpus.topology(self.limits.mask) if options.pin_cpus else ()
        return ResourcePool(self.cpus, self.devices, options.gpu_placement == "pack", cores)

    def slots(self, request: Allocation, options: Options) -> int:
        """How many trials fit at a time. Raises if not even one fits."""
        self._check(request, options)
        resource_pool, count = self.resource_pool(options), 0
        while resource_pool.reserve(count, request):
            count += 1
        return count

    def _check(self, request: Allocation, options: Options) -> None:
        each = f"{request.workers} workers with " if request.workers > 1 else ""
        short = fit.shortfall([fit.bundle(request)], [{"CPU": self.cpus, "GPU": len(self.devices)}])
        if short and short.kind == "CPU":
            source = "num-cpus" if options.num_cpus else self.limits.source
            raise UsageError(
                f"a trial needs {amount(request.total_cpus, 'CPU')} ({each}cpus-per-trial="
                f"{request.cpus}), but the search has {self.cpus}, set by {source}. "
                "Lower cpus-per-trial, or raise num-cpus."
            )
        if short:
            needed = math.ceil(short.needed)
            if self.busy:
                raise UsageError(
                    f"a trial needs {amount(needed, 'GPU')}, but other processes are using "
                    f"{self._busy_names}, which leaves {len(self.devices)}. Wait for them, use "
                    f"the GPUs anyway with --gpus {','.join(self.visible)}, or train on CPUs with "
                    "-Fo gpus-per-trial=0."
                )
            raise UsageError(
                f"a trial needs {amount(needed, 'GPU')} ({each}gpus-per-trial={request.gpus}), but "
                f"the search has {len(self.devices)}. Lower gpus-per-trial, or make more GPUs "
                "available with --gpus or num-gpus."
            )
        step = options.resize_by or {"GPU": request.gpus}
        may_grow = options.resize != "no" and step.get("GPU")
        gets_several = fit.bundle(request)["GPU"] > 1 or may_grow
        distinct = list(dict.fromkeys(self.devices))
        if gets_several and len(distinct) > 1:
            gpus.refuse_slices_among(distinct)
        if options.pin_cpus and math.ceil(request.total_cpus) > len(self.limits.mask):
            raise UsageError(
                f"pin-cpus needs {amount(math.ceil(request.total_cpus), 'core')} for a trial, but "
                f"the affinity mask has {len(self.limits.mask)}. Lower cpus-per-trial, or drop "
                "pin-cpus."
            )

    @property
    def _busy_names(self) -> str:
        return f"GPU {', '.join(self.busy)}"

    def describe(self) -> dict[str, Any]:
        return {
            "cpus": self.cpus,
            "gpus": len(self.devices),
            "devices": list(self.devices),
            "cpu_mask": cpus.format_cpu_list(self.limits.mask),
            "cpu_limits": self.limits.by_source,
        }

    def notices(self, options: Options, env: Mapping[str, str]) -> list[str]:
        found = []
        if self.cpus > self.limits.count:
            found.append(
                f"Warning: num-cpus is {self.cpus}, but {self.limits.source} allows "
                f"{self.limits.count}; trials will share them"
            )
        if len(self.devices) > len(self.visible):
            found.append(
                f"Warning: num-gpus is {len(self.devices)}, but {len(self.visible)} were detected"
            )
        if self.busy:
            found.append(
                f"Left alone {self._busy_names}, which another process is using (--gpus names the "
                "GPUs to use)"
            )
        if (bound := environment.bindings(env)) and options.openmp_binding == "drop":
            found.append(
                f"Dropped {', '.join(bound)}, which would confine trials to one core "
                "(openmp-binding=keep prevents this)"
            )
        return found
