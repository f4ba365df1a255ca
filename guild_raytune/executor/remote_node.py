"""The actor that looks after one node of a cluster for a search."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
import ray

from guild_raytune.core import processes
from guild_raytune.core.errors import UsageError
from guild_raytune.core.files import LARGE, own_folder
from guild_raytune.runner.job import Job
from guild_raytune.runner.node import Node


@dataclass(frozen=True)
class RunFiles:
    """What a run's folder holds beyond the source."""

    archive: bytes
    links: dict[str, str]  # the large dependencies, and where each must be on the node


class RemoteNode:
    def __init__(
        self, typical: Job, python: str, preload: tuple[str, ...] | None, keep_binding: bool
    ):
        self._python, self._scratch = python, processes.make_scratch()
        self._source = self._scratch / "source"
        # Ray kills an actor's children with it, so the cleaner detaches itself from this process.
        self._cleaner = subprocess.Popen(
            ["sh", "-c", 'exec 3<&0; (read _ <&3; sleep 1; rm -rf -- "$0") &', self._scratch],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )
        # The raylet has the environment that the node was started with.
        launch = psutil.Process(os.getppid()).environ()
        self._env = {name: value for name, value in launch.items() if not name.startswith("RAY_")}
        self._node = Node(self._scratch, self._env, self._localize(typical), preload, keep_binding)
        self._name = f"{self._node.name} ({ray.get_runtime_context().get_node_id()[:8]})"

    def take_source(self, source: bytes) -> None:
        _unpack(source, self._source)

    def accept(self, job: Job, files: RunFiles | None) -> Job:
        job = self._localize(job)
        if files:
            copy = self._scratch / "runs" / job.run_dir.name
            self._fill(copy, files)
            env = {n: value.replace(str(job.run_dir), str(copy)) for n, value in job.env.items()}
            job = replace(job, run_dir=copy, env=env, uploads=True)
            job = replace(job, context=replace(job.context, claims=str(self._scratch / ".claims")))
        return replace(self._node.accept(job), node=self._name)

    def _localize(self, job: Job) -> Job:
        program = sys.executable if job.args[0] == self._python else job.args[0]
        env = dict(job.env)
        if paths := [each["PYTHONPATH"] for each in (job.env, self._env) if each.get("PYTHONPATH")]:
            env["PYTHONPATH"] = os.pathsep.join(paths)
        return replace(job, args=[program, *job.args[1:]], env=env)

    def _fill(self, folder: Path, files: RunFiles) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self._source, folder)
        _unpack(files.archive, folder)
        own_folder(folder).mkdir(parents=True, exist_ok=True)
        for name, target in files.links.items():
            if not os.path.exists(target):
                raise UsageError(missing_on_node(target, self._name))
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(target)


def _unpack(data: bytes, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)


def missing_on_node(path: object, node: str, is_link: bool = False) -> str:
    if is_link:
        return f"link names {path}, which the node {node} lacks. Put it at that path on every node."
    return (
        f"the dependency {path} is over {LARGE >> 20} MB, too large to send, and is "
        f"missing on the node {node}. Put it at that path on every node."
    )
