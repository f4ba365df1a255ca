"""Advice from the `sys/` measurements: trials that held too much, or got too little."""

import math
import statistics
from collections.abc import Iterator, Sequence

from guild_raytune.core import measurements
from guild_raytune.core.text import amount
from guild_raytune.plan.plan import Plan
from guild_raytune.search.trial_state import TrialData

_LEAST_SECONDS = 10  # a shorter trial is mostly start-up


def advice(plan: Plan, trials: Sequence[TrialData]) -> Iterator[str]:
    long = [t.metrics for t in trials if t.metrics.get(measurements.SECONDS, 0) >= _LEAST_SECONDS]
    if len(long) < 2 or plan.options.resize != "no":
        return

    def typical(name: str) -> float:
        return statistics.median([m[name] for m in long if name in m] or [math.nan])

    held, used, gpu = plan.request, typical(measurements.CPUS_USED), typical(measurements.GPU_UTIL)
    if (waited := typical(measurements.CPU_WAIT)) > 0.3:
        yield (
            f"Trials spent {waited:.0%} of their time waiting for a CPU. Lower max-concurrent or "
            "num-cpus, or raise cpus-per-trial."
        )
    elif used < 0.4 * held.total_cpus and (held.cpus > 1 or not held.gpus):
        enough = math.ceil(used / held.workers * 5) / 4 or 0.25
        if enough < held.cpus:
            yield (
                f"Trials held {amount(held.total_cpus, 'CPU')} and used {used:.2f}. With "
                f"cpus-per-trial={enough:g} more of them run at a time."
            )
    if gpu < 30 * min(1, held.gpus):
        memory = max(m.get(measurements.PEAK_GPU_MEMORY, 0) for m in long)
        is_starved = used > 0.9 * held.total_cpus
        remedy = (
            "Their CPUs were fully used, so raise cpus-per-trial to feed it faster."
            if is_starved
            else f"If several fit in its memory, use gpus-per-trial={min(1, held.gpus) / 2:g}."
        )
        yield f"Trials kept their GPU {gpu:.0f}% busy, and took up to {memory:,.0f} MB. {remedy}"
