"""A Ray of the search's own, which nothing outside this machine can reach."""

import logging
import os
import warnings
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

from guild_raytune.errors import RayError
from guild_raytune.events import Allocation
from guild_raytune.rayapi import quiet
from guild_raytune.resources import environment
from guild_raytune.resources.capacity import Capacity
from guild_raytune.resources.gpus import VISIBLE
from guild_raytune.search.commands import Commands
from guild_raytune.search.plan import Plan
from guild_raytune.search.site import Booking
from guild_raytune.trial.job import Job
from guild_raytune.trial.node import Node

_OBJECT_STORE = 256 << 20  # it carries only events


class ThisMachine:
    patience = 120.0

    def __init__(self, plan: Plan, commands: Commands, env: Mapping[str, str], scratch: Path):
        """Starts the warm process, which imports while Ray starts."""
        options, typical = plan.options, commands.typical_job()
        lone = dict(env) | typical.env
        self._capacity = capacity = Capacity.of_this_machine(options, lone)
        self.totals = Allocation(capacity.cpus, len(capacity.devices))
        self.slots = capacity.slots(plan.request, options)
        self.notices = capacity.notices(options, lone)
        self._ledger, self._scratch = capacity.ledger(options), scratch
        keep_binding = options.openmp_binding == "keep"
        self._node = Node(scratch, env, typical, commands.preload, keep_binding)
        commands.thread_counts = environment.thread_counts(lone, plan.request.threads)

    def connect(self) -> None:
        start_ray(self._capacity.cpus, len(self._capacity.devices), self._scratch)

    def describe(self) -> dict[str, Any]:
        return self._capacity.describe()

    def book(self, holder: Hashable, request: Allocation, group: int | None) -> Booking | None:
        """Ray would choose the GPU itself, so it is asked for CPUs only."""
        allocation = self._ledger.book(holder, request, group)
        return allocation and Booking(allocation, allocation.total_cpus)

    def release(self, holder: Hashable) -> None:
        self._ledger.release(holder)

    def deliver(self, job: Job, node_id: str) -> Job:
        return self._node.accept(job)

    def forget(self, node_id: str) -> None:
        """The warm process restarts by itself."""

    def check(self) -> None:
        if not quiet.local_ray_is_alive():
            raise RayError("Ray died while the search ran; the system may have killed it for memory")

    def close(self) -> None:
        self._node.close()


def isolate() -> None:
    """Comes before the import of Ray. Trials get the user's environment, not this one."""
    for name in ("RAY_ADDRESS", VISIBLE, *environment.BINDING):
        os.environ.pop(name, None)
    # Ray's monitor would kill our actors when a trial fills the memory. The kernel kills the trial.
    os.environ.update(RAY_memory_monitor_refresh_ms="0", RAY_enable_metrics_collection="0")
    os.environ.update(dict.fromkeys(environment.THREADS, "1"))
    quiet.stay_on_loopback()
    quiet.use_own_token()


def start_ray(cpus: int, gpus: int, scratch: Path) -> None:
    import ray

    quiet.skip_dashboard()
    quiet.skip_monitors()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ray.init(
                address="local",
                num_cpus=cpus,
                num_gpus=gpus,
                resources={"TPU": 0},  # or Ray may ask a metadata address about them
                object_store_memory=_OBJECT_STORE,
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.ERROR,
                _temp_dir=str(scratch),
            )
    except Exception as error:
        raise RayError(
            f"Ray did not start: {error}\nIt needs {_OBJECT_STORE >> 20} MB in /dev/shm or "
            f"{scratch.parent}, and a loopback interface. RAY_TMPDIR names another folder."
        ) from None
