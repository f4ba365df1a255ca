"""The program behind `raytune:check`."""

import os
import platform
from importlib import metadata

from guild_raytune import privacy
from guild_raytune.diagnosis import hops, verdict
from guild_raytune.guildapi.operation import user_environment
from guild_raytune.guildapi.runs import Run
from guild_raytune.operations import edge
from guild_raytune.operations.supervision import Supervision
from guild_raytune.options import Options
from guild_raytune.phrases import amount
from guild_raytune.resources.capacity import Capacity
from guild_raytune.resources.cpus import format_cpu_list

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
    ours = hops.with_plugin(env, scratch, min(1, len(capacity.devices)))
    print(*verdict.table([launch, *plain, *ours]), sep="\n")
    runtimes = sorted({path for hop in plain + ours for path in hop.runtimes})
    print("\nOpenMP runtimes loaded:", *runtimes or ["none"], sep="\n  ")
    print("\nVariables that differ from launch:")
    for hop in plain + ours:
        print(f"  {hop.name}: {verdict.differences(launch, hop)}")
    print("", *verdict.conclusions(machine, limits, launch, plain, ours), sep="\n")
    print(f"\nFor a bug report: guild publish {run.short_id}")
    return 0


if __name__ == "__main__":
    edge.run(main)
