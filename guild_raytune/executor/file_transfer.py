"""Packs a trial's files for a node that cannot see the Guild home."""

import io
import tarfile
from pathlib import Path

from guild_raytune.compat.guild.operation import Operation, dependency_files, source_files
from guild_raytune.compat.guild.runs import Run
from guild_raytune.core import checkpoints
from guild_raytune.core.errors import UsageError
from guild_raytune.core.files import LARGE, is_large
from guild_raytune.executor.remote_node import RunFiles
from guild_raytune.flags.passing import Passing
from guild_raytune.runner import earlier_files
from guild_raytune.runner.job import Job

_ATTRIBUTES = ("flags", "cmd", "op")


def source(operation: Operation) -> bytes:
    if is_large(operation.proto.dir):
        raise UsageError(
            f"the operation's source is over {LARGE >> 20} MB, too large to send to the "
            "nodes. Narrow 'sourcecode' in guild.yml, and name data with 'requires'."
        )
    return _pack(operation.proto.dir, source_files(operation.proto))


def run_files(job: Job, passing: Passing) -> RunFiles:
    """The trial's attributes, its dependencies, and what its earlier attempts have left."""
    run, links = Run(job.run_dir), dict(passing.links)
    names = [str(run.path("attrs", name).relative_to(run.dir)) for name in _ATTRIBUTES]
    names += filter(None, [passing.config_file, passing.source, *passing.wandb_files])
    for name, origin in dependency_files(run).items():
        if is_large(run.dir / name):
            links[name] = str(origin)
        else:
            names.append(name)
    if job.earlier:
        own = earlier_files.regular_files(earlier_files.find(run.dir, job.earlier.given))
        names += [str(path.relative_to(run.dir)) for path in own]
    if job.context.checkpoint:
        names.append(str(checkpoints.folder_of(job.context.checkpoint)))
    return RunFiles(_pack(run.dir, names), links)


def _pack(root: Path, names: list[str]) -> bytes:
    """Links are followed, since their targets may not exist on the node."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as archive:
        for name in names:
            archive.add(root / name, name)
    return buffer.getvalue()
