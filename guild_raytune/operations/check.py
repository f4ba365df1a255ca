"""The program behind `raytune:check`."""

import os
import platform
import time
from concurrent.futures import Future
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from guild_raytune.compat.guild.operation import user_environment
from guild_raytune.compat.guild.runs import Run
from guild_raytune.compat.guild.table import print_table
from guild_raytune.core import exit_handling, privacy
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.events import Ended, Output
from guild_raytune.core.files import own_folder
from guild_raytune.core.text import amount
from guild_raytune.core.trial_context import TrialContext
from guild_raytune.executor.local_cluster import LocalCluster
from guild_raytune.plan.options import Options
from guild_raytune.resources.capacity import Capacity
from guild_raytune.resources.cpus import format_cpu_list
from guild_raytune.resources.diagnosis import conclusions, hops
from guild_raytune.runner.job import Job
from guild_raytune.store.supervision import Supervision

_PACKAGES = ("guild-raytune", "guildai", "ray", "torch", "pytorch-lightning")


def main() -> int:
    run = Run.current()
    scratch, env = Supervision(run).scratch, user_environment(run)
    capacity, machine = Capacity.of_this_machine(Options(), env), os.cpu_count() or 1
    limits = capacity.limits
    run.set("resources", capacity.describe())
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in _PACKAGES)
    print(f"Python {platform.python_version()}, {versions}")
    print(
        f"The machine has {amount(machine, 'CPU')}; {amount(len(capacity.visible), 'GPU')} visible"
    )
    print(f"  cgroup cpuset: {format_cpu_list(limits.cpuset or ()) or 'none'}")
    print(f"  cgroup quota:  {amount(limits.quota, 'CPU') if limits.quota else 'none'}")
    print(f"  SLURM:         {amount(limits.slurm, 'CPU') if limits.slurm else 'none'}")
    print("\nMeasuring a plain script, and then a trial ...\n")
    launch, plain = hops.at_launch(privacy.public(env)), hops.without_plugin(env, scratch)
    ours = hops.of_trial(_run_probe(env, scratch, min(1, len(capacity.devices))))
    print_table(conclusions.table([launch, *plain, *ours]))
    runtimes = sorted({path for hop in plain + ours for path in hop.runtimes})
    print("\nOpenMP runtimes loaded:", *runtimes or ["none"], sep="\n  ")
    print("\nVariables that differ from launch:")
    for hop in plain + ours:
        print(f"  {hop.name}: {conclusions.differences(launch, hop)}")
    print("", *conclusions.draw(machine, limits, launch, plain, ours), sep="\n")
    print(f"\nFor a bug report: guild publish {run.short_id}")
    return 0


def _run_probe(env: dict[str, str], scratch: Path, gpus: int) -> str:
    """Runs it as a search would run a trial, and returns its output."""
    own_folder(folder := scratch / "run").mkdir(parents=True)
    job = Job(folder, hops.trial_command(), {}, Allocation(1, gpus), TrialContext(objective="none"))
    cluster = LocalCluster(Options(), job, None if gpus else ("torch",), env, scratch)
    cluster.connect()
    from guild_raytune.executor.actor_pool import ActorPool

    pool, reservation = ActorPool(cluster), cluster.reserve("probe", job.allocation, None)
    assert reservation
    prepared = Future[Job | Ended | None]()
    prepared.set_result(replace(job, allocation=reservation.allocation))
    pool.submit("probe", reservation, prepared)
    output, deadline = b"", time.monotonic() + hops.SECONDS
    while time.monotonic() < deadline:
        events = [event for _, batch in pool.poll() for event in batch]
        output += b"".join(event.data for event in events if isinstance(event, Output))
        if any(isinstance(event, Ended) for event in events):
            break
    cluster.close()
    return output.decode()


if __name__ == "__main__":
    exit_handling.run(main)
