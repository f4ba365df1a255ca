"""One machine's part in a search: its environment and its fork server."""

import os
import socket
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from guild_raytune import integrations
from guild_raytune.client.entry import Entry
from guild_raytune.resources import environment, gpus
from guild_raytune.runner import same_plugin
from guild_raytune.runner.forkserver_client import ForkServer, is_this_python
from guild_raytune.runner.job import Job

_TORCHRUN = {"torchrun", "torch.distributed.run", "torch.distributed.launch"}


class Node:
    def __init__(
        self,
        scratch: Path,
        env: Mapping[str, str],
        typical: Job,
        preload: tuple[str, ...] | None,
        keep_binding: bool,
    ) -> None:
        """`env` is what a lone run would inherit here. With `preload=None`, nothing forks."""
        self.name = socket.gethostname()
        self._env = {n: v for n, v in env.items() if n not in integrations.per_run_variables()}
        self._keep_binding, self._plugin = keep_binding, same_plugin.expose(scratch)
        env, command = self._environment(typical), []
        if preload is not None and is_this_python(typical.args[0], env):
            command = typical.args
        self.forkserver = ForkServer(scratch, command, preload or (), _shared(env, typical))

    def accept(self, job: Job) -> Job:
        """The job as it runs here."""
        self.forkserver.check()
        if len(job.allocation.devices) > 1:
            gpus.refuse_slices_among(job.allocation.devices)
        env = self._environment(job)
        if "MASTER_PORT" in env:  # concurrent trials would meet at it
            env["MASTER_PORT"] = str(_free_port())
        is_torchrun = not _TORCHRUN.isdisjoint(map(os.path.basename, job.args[:3]))
        if is_torchrun or not Entry.parse(job.args):  # a shell script may run it too
            env.setdefault("PET_MASTER_PORT", str(_free_port()))  # its default for --master-port
        return replace(
            job,
            env=env,
            node=self.name,
            forkserver=self.forkserver.address,
            may_fork=self.forkserver.can_fork(_shared(env, job)),
        )

    def _environment(self, job: Job) -> dict[str, str]:
        env = environment.for_trial(self._env | job.env, job.allocation, self._keep_binding)
        if not (Entry.parse(job.args) and job.args[1] in ("-u", "-um")):
            env.setdefault("PYTHONUNBUFFERED", "1")  # or else no step is seen before the end
        return env | same_plugin.variables(job.args[0], env, self._plugin)


def _shared(env: Mapping[str, str], job: Job) -> dict[str, str]:
    return {name: value for name, value in env.items() if name not in job.own_variables}


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
