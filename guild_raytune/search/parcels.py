"""Packs a trial for a node that cannot see the Guild home."""

from pathlib import Path

from guild_raytune import checkpoints
from guild_raytune.errors import UsageError
from guild_raytune.guildapi.operation import Operation, dependency_files, source_files
from guild_raytune.guildapi.runs import Run
from guild_raytune.trial import shipping
from guild_raytune.trial.job import Job
from guild_raytune.trial.remote_node import Parcel

_ATTRIBUTES = ("flags", "cmd", "op")


def is_large(path: Path) -> bool:
    return shipping.size_of(path, shipping.LIMIT) >= shipping.LIMIT


def source(operation: Operation) -> bytes:
    if is_large(operation.proto.dir):
        raise UsageError(
            f"the operation's source is over {shipping.LIMIT >> 20} MB, too large to send to the "
            "nodes. Narrow 'sourcecode' in guild.yml, and name data with 'requires'."
        )
    return shipping.pack(operation.proto.dir, source_files(operation.proto))


def parcel(job: Job) -> Parcel:
    """The trial's attributes, its dependencies, and the checkpoint that it goes on from."""
    run, links = Run(job.run_dir), {}
    names = [str(run.path("attrs", name).relative_to(run.dir)) for name in _ATTRIBUTES]
    for name, origin in dependency_files(run).items():
        if is_large(run.dir / name):
            links[name] = str(origin)
        else:
            names.append(name)
    if job.briefing.checkpoint:
        names.append(str(checkpoints.folder_of(job.briefing.checkpoint)))
    return Parcel(shipping.pack(run.dir, names), links)
