"""Asks each node of a cluster, before trials start, what it has and what it can see."""

import importlib.util
import os
import socket
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from guild_raytune import __version__
from guild_raytune.core.errors import RayError, UsageError
from guild_raytune.executor.remote_node import missing_on_node

_SECONDS = 60


@dataclass(frozen=True)
class Needs:
    modules: list[str]
    paths: list[str]  # of large dependencies
    links: list[str]
    marker: str  # a file in the search's run


def on(node_id: str) -> dict[str, Any]:
    """The options of a task or an actor that must run on that node."""
    return {
        "num_cpus": 0,
        "scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=False),
    }


def inspect(node_ids: Iterable[str], needs: Needs) -> dict[str, bool]:
    """Whether each node sees the Guild home. Raises if one cannot run the trials."""

    # Ray sends a nested function by value, so it also runs on a node that lacks this package.
    def probe(modules: list[str], paths: list[str], marker: str) -> dict[str, Any]:
        missing = [name for name in modules if not importlib.util.find_spec(name)]
        return {
            "host": socket.gethostname(),
            "modules": missing,
            "version": None if missing else importlib.import_module("guild_raytune").__version__,
            "paths": [path for path in paths if not os.path.exists(path)],
            "sees_home": os.path.exists(marker),
        }

    task: Any = ray.remote(probe)
    asked = needs.modules, needs.paths + needs.links, needs.marker
    calls = {node_id: task.options(**on(node_id)).remote(*asked) for node_id in node_ids}
    sees_home = {}
    for node_id, call in calls.items():
        try:
            found = ray.get(call, timeout=_SECONDS)
        except ray.exceptions.GetTimeoutError:
            raise RayError(f"the node {node_id[:8]} did not answer in {_SECONDS} s") from None
        except ray.exceptions.RayError:
            continue  # it has just been lost
        name = f"{found['host']} ({node_id[:8]})"
        if found["modules"]:
            noun = "modules" if len(found["modules"]) > 1 else "module"
            raise UsageError(
                f"the node {name} lacks the Python {noun} {', '.join(found['modules'])}. "
                "Install the same packages on every node."
            )
        if found["version"] != __version__:
            raise UsageError(
                f"the node {name} has guild-raytune {found['version']}, and this machine "
                f"{__version__}. Install the same on every node."
            )
        if found["paths"] and not found["sees_home"]:
            path = found["paths"][0]
            raise UsageError(missing_on_node(path, name, path in needs.links))
        sees_home[node_id] = found["sees_home"]
    return sees_home
