"""A Ray of the search's own, which nothing outside this machine can reach."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from guild_raytune.compat.ray import local_ray
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.errors import RayError
from guild_raytune.executor.cluster import Cluster, Reservation
from guild_raytune.plan.options import Options
from guild_raytune.resources import environment, fit, threads
from guild_raytune.resources.capacity import Capacity
from guild_raytune.resources.gpus import VISIBLE
from guild_raytune.runner.job import Job
from guild_raytune.runner.node import Node

_TRIALS_PER_ACTOR = 16  # an actor costs 60 MB and a second of CPU


class LocalCluster(Cluster):
    max_pending_seconds = 120.0

    def __init__(
        self,
        options: Options,
        typical: Job,
        preload: tuple[str, ...] | None,
        env: Mapping[str, str],
        scratch: Path,
    ) -> None:
        """Call this before importing Ray, so that the fork server does its imports meanwhile."""
        lone = dict(env) | typical.env
        self._capacity = capacity = Capacity.of_this_machine(options, lone)
        self.totals = Allocation(capacity.cpus, len(capacity.devices))
        self.slots = capacity.slots(typical.allocation, options)
        self.notices = fit.notices(typical.allocation, self.totals) + capacity.notices(
            options, lone
        )
        self._resources, self._scratch = capacity.resource_pool(options), scratch
        self._node = Node(scratch, env, typical, preload, options.openmp_binding == "keep")
        # Trials get `env`, whatever Ray's own processes have.
        for name in ("RAY_ADDRESS", VISIBLE, *environment.BINDING):
            os.environ.pop(name, None)
        os.environ.update(dict.fromkeys(threads.VARIABLES, "1"))
        local_ray.make_private()

    def connect(self) -> None:
        local_ray.start(self._capacity.cpus, len(self._capacity.devices), self._scratch)

    def describe(self) -> dict[str, Any]:
        return self._capacity.describe()

    def predict(self, request: Allocation) -> Reservation:
        """The search hands out the cores and GPUs itself, so one actor can serve many trials."""
        return Reservation(request, 0, per_actor=_TRIALS_PER_ACTOR)

    def reserve(self, holder: str, request: Allocation, group: int | None) -> Reservation | None:
        allocation = self._resources.reserve(holder, request, group)
        return self.predict(allocation) if allocation else None

    def release(self, holder: str) -> None:
        self._resources.release(holder)

    def deliver(self, job: Job, node_id: str) -> Job:
        return self._node.accept(job)

    def check(self) -> None:
        self._node.forkserver.check()
        if not local_ray.is_alive():
            raise RayError(
                "Ray died while the search ran; the system may have killed it for memory"
            )

    def close(self) -> None:
        self._node.forkserver.close()
