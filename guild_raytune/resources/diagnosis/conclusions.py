"""Reads the measurements: what to show of each hop, and what they add up to."""

from collections.abc import Iterator, Sequence

from guild_raytune.core.text import amount
from guild_raytune.resources import environment
from guild_raytune.resources.cpus import CpuLimits, format_cpu_list
from guild_raytune.resources.diagnosis.hops import Hop
from guild_raytune.resources.gpus import VISIBLE

_REMEDIES = {
    "the affinity mask": "Start `guild run` without taskset, numactl or srun's --cpu-bind, or from "
    "a process that was not itself narrowed.",
    "the cgroup cpuset": "Give the container or the job more, as with docker's --cpuset-cpus.",
    "the cgroup quota": "Raise the container's CPU limit, as with docker's --cpus.",
    "SLURM": "Ask for more with --cpus-per-task.",
}


def table(hops: Sequence[Hop]) -> Sequence[tuple[str, ...]]:
    rows = [("hop", "CPUs", "mask", "GPUs", "torch threads", "OMP_NUM_THREADS")]
    for hop in hops:
        gpus = hop.env.get(VISIBLE, "all") or "none"
        wanted = hop.env.get("OMP_NUM_THREADS", "unset")
        mask = format_cpu_list(tuple(hop.mask))
        rows.append((hop.name, str(len(hop.mask)), mask, gpus, str(hop.threads or "-"), wanted))
    return rows


def differences(launch: Hop, hop: Hop) -> str:
    """Ray's own variables are only counted."""
    changed = [n for n in sorted(launch.env | hop.env) if launch.env.get(n) != hop.env.get(n)]
    own = [name for name in changed if not name.startswith("RAY_")]
    parts = [f"{n}={hop.env[n][:40]}" if n in hop.env else f"{n} unset" for n in own]
    if own != changed:
        parts.append(f"{len(changed) - len(own)} of Ray's")
    return ", ".join(parts) or "none"


def draw(
    machine: int, limits: CpuLimits, launch: Hop, plain: Sequence[Hop], ours: Sequence[Hop]
) -> Iterator[str]:
    if limits.count < machine:
        source = limits.source
        if len(limits.cpuset or ()) == limits.count:  # a cpuset shows in the mask too
            source = "the cgroup cpuset"
        yield (
            f"CPUs are limited before launch: {source} allows {limits.count} of the machine's "
            f"{machine}. {_REMEDIES[source]} The plugin keeps to this limit."
        )
    lost, lost_by_us = (
        next((h for h in hops if len(h.mask) < len(launch.mask)), None) for hops in (plain, ours)
    )
    if first := lost or lost_by_us:
        yield f"CPUs are lost at '{first.name}': {len(launch.mask)} become {len(first.mask)}."
        yield from _cause(launch, first)
    if lost_by_us:
        yield f"The plugin does NOT protect against this: '{lost_by_us.name}' is narrowed too."
    elif lost:
        yield "The plugin already protects against this: its trial and DataLoader worker have all."
    else:
        yield f"No CPUs are lost after launch: each hop has {amount(len(launch.mask), 'CPU')}."


def _cause(launch: Hop, hop: Hop) -> Iterator[str]:
    if bound := environment.bindings(launch.env):
        settings = ", ".join(f"{name}={launch.env[name]}" for name in bound)
        yield f"Cause: {settings} makes OpenMP bind the process, and all it starts, to one core."
        yield f"Remedy: unset {' '.join(bound)}"
    elif any("/libomp" in path or "/libiomp" in path for path in hop.runtimes):
        yield "Cause: this LLVM or Intel OpenMP runtime narrows a forked process at its first call."
        yield "Remedy: export KMP_AFFINITY=none, or install llvm-openmp 18 or later."
    else:
        yield "Cause: code that runs there sets the affinity, such as a sitecustomize or a library."
        yield "Remedy: find it with 'strace -f -k -e sched_setaffinity python -c \"import torch\"'."
