"""An existing Ray cluster, on which Ray places the trials."""

import functools
import logging
import os
import socket
import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import ray

from guild_raytune.compat.ray import clusters
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.errors import RayError, UsageError
from guild_raytune.core.files import is_large
from guild_raytune.executor import file_transfer, preflight
from guild_raytune.executor.cluster import Cluster, Reservation
from guild_raytune.executor.remote_node import RemoteNode
from guild_raytune.plan.plan import Plan
from guild_raytune.resources import environment, fit
from guild_raytune.runner.command import TrialCommand
from guild_raytune.runner.job import Job

_LOST_HEAD_SECONDS = 10
_RESERVING_SECONDS = 10


class RemoteCluster(Cluster):
    max_pending_seconds = 1800.0  # others may be using it, and an autoscaler takes minutes

    def __init__(self, plan: Plan, command: TrialCommand, env: Mapping[str, str]) -> None:
        self._plan, self._command, options = plan, command, plan.options
        self._passed = environment.passed(env, options.pass_env)
        self._head = _connect(options.address or "")
        self._launchable = clusters.launchable_nodes()
        self._is_connected = False
        self.refresh()
        self.notices = fit.notices(plan.request, self.totals)
        fit.check_cluster(plan.request, self._all + self._launchable, options)
        self._needs = self._list_needs()
        self._sees_home = preflight.inspect(self._nodes, self._needs)
        self._source = ray.put(file_transfer.source(command.operation))
        self._actors: dict[str, Any] = {}
        self._suspect: set[str] = set()  # nodes whose own actor may have been lost
        self._node_locks = defaultdict[str, threading.Lock](threading.Lock)
        self._groups: dict[Any, set[str]] = {}  # each reserved GPU, with the trials on it
        self._wanted: list[dict[str, float]] = []

    def _list_needs(self) -> preflight.Needs:
        operation, imports = self._command.operation, self._command.imports
        # A module that this machine lacks too must be an optional import.
        modules = [name for name in imports.libraries if find_spec(name)]
        large = [
            str(path) for path in operation.required_files(self._command.typical) if is_large(path)
        ]
        links = list(self._command.passing.links.values())
        marker = str(operation.proto.path("opref"))
        return preflight.Needs(sorted({"guild", "guild_raytune", *modules}), large, links, marker)

    def connect(self) -> None:
        self._is_connected = True
        if ready := [group.ready() for group in self._reserve_gpus()]:
            ray.wait(ready, num_returns=len(ready), timeout=_RESERVING_SECONDS)

    def _reserve_gpus(self) -> list[Any]:
        """With `spread`, each GPU is reserved on its own, since Ray fills one before the next.

        Returns the new placement groups. Those of a node that has left are given up.
        """
        request, options = self._plan.request, self._plan.options
        shares_gpu = 0 < request.gpus < 1 and request.workers == 1
        if not shares_gpu or options.gpu_placement != "spread":
            return []
        wanted = fit.gpu_bundles(request, self._all)[: int(self.totals.gpus)]
        if wanted == self._wanted:
            return []
        self._wanted = list(wanted)
        for group in sorted(self._groups, key=_is_reserved, reverse=True):
            if group.bundle_specs[0] in wanted:
                wanted.remove(group.bundle_specs[0])
            elif self._wanted and not (self._groups[group] or _is_reserved(group)):
                del self._groups[group]
                ray.util.remove_placement_group(group)
        new = [ray.util.placement_group([bundle]) for bundle in wanted]
        self._groups.update({group: set() for group in new})
        return new

    def describe(self) -> dict[str, Any]:
        totals = {"cpus": self.totals.cpus, "gpus": self.totals.gpus}
        return totals | {"address": self._head, "nodes": len(self._all)}

    def predict(self, request: Allocation) -> None:
        """An idle actor would take resources from the cluster's other users."""

    def reserve(self, holder: str, request: Allocation, group: int | None) -> Reservation | None:
        if not self._groups:
            return Reservation(request, request.total_cpus, fit.bundle(request)["GPU"])
        # Others may hold a GPU, or its node be lost. If none is reserved, wait for the first.
        reserved = list(filter(_is_reserved, self._groups))
        roomy = [
            group
            for group in reserved or list(self._groups)[:1]
            if len(self._groups[group]) < fit.trials_on(request, group.bundle_specs[0])
        ]
        if not (emptiest := min(roomy, key=lambda g: len(self._groups[g]), default=None)):
            return None
        self._groups[emptiest].add(holder)
        return Reservation(request, request.cpus, request.gpus, emptiest)

    def release(self, holder: str) -> None:
        for holders in self._groups.values():
            holders.discard(holder)

    def deliver(self, job: Job, node_id: str) -> Any:
        with self._node_locks[node_id]:
            if node_id in self._suspect:
                self._suspect.remove(node_id)
                self._drop_dead_actor(node_id)
            if node_id not in self._actors:
                self._actors[node_id] = self._start_node_actor(node_id)
            actor = self._actors[node_id]
        files = None
        if not self._sees_home.get(node_id):
            files = file_transfer.run_files(job, self._command.passing)
        return actor.accept.remote(self._portable(job), files)

    def _start_node_actor(self, node_id: str) -> Any:
        if node_id not in self._sees_home:  # it joined later
            self._sees_home |= preflight.inspect([node_id], self._needs)
        command, keep_binding = self._command, self._plan.options.openmp_binding == "keep"
        kind: Any = ray.remote(RemoteNode)
        actor = kind.options(**preflight.on(node_id)).remote(
            self._portable(command.typical_job()),
            command.operation.python,
            command.preload,
            keep_binding,
        )
        if not self._sees_home.get(node_id):
            actor.take_source.remote(self._source)
        return actor

    def _portable(self, job: Job) -> Job:
        return replace(job, env=self._passed | environment.portable(job.env))

    def on_actor_lost(self, node_id: str) -> None:
        self._suspect.add(node_id)

    def _drop_dead_actor(self, node_id: str) -> None:
        """A node's actor that still lives is kept, since other trials on that node need it."""
        if actor := self._actors.get(node_id):
            try:
                ray.get(actor.__ray_ready__.remote(), timeout=5)
            except ray.exceptions.RayActorError:
                del self._actors[node_id]
            except ray.exceptions.RayError:
                return

    def refresh(self) -> None:
        request, options = self._plan.request, self._plan.options
        alive = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        self._nodes = {name: has for name, has in alive.items() if fit.trials_on(request, has)}
        self._all = list(alive.values())
        self.totals = fit.totals(self._all, options)
        self.slots = fit.slots(request, self._all, self._launchable, options)
        if self._is_connected:
            self._reserve_gpus()

    def check(self) -> None:
        deadline = time.monotonic() + _LOST_HEAD_SECONDS
        while not _is_reachable(self._head):
            if time.monotonic() > deadline:
                raise RayError(f"the cluster's head at {self._head} is gone. Start it again.")
            time.sleep(0.5)


def _is_reserved(group: Any) -> bool:
    return ray.util.placement_group_table(group)["state"] == "CREATED"


def node_sizes(address: str) -> list[fit.Resources]:
    """Of the nodes that it has, and those that an autoscaler may add."""
    _connect(address)
    alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return alive + clusters.launchable_nodes()


@functools.cache
def _connect(address: str) -> str:
    if "://" in address:
        raise UsageError(
            f"address={address} is for Ray Client, which cannot carry a search. Run this on a "
            "node of the cluster, with address=auto or the head's HOST:PORT."
        )
    head = clusters.resolve(address)
    if not head or not _is_reachable(head):
        raise RayError(
            f"no Ray cluster answers at '{address}'. Give the HOST:PORT that 'ray start --head' "
            "printed, or drop address to use this machine alone."
        )
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ray.init(head, log_to_driver=False, logging_level=logging.CRITICAL)
    except Exception as error:
        raise RayError(
            f"the cluster at {head} did not accept this machine: {error}\nIt must be one of its "
            "nodes, with the same Ray and Python, and with the cluster's token in RAY_AUTH_TOKEN."
        ) from None
    return head


def _is_reachable(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=3).close()
    except (OSError, ValueError):
        return False
    return True
