"""Keeps a Ray that we start to this machine, and to the user's priority."""

import os
import secrets
import sys


def stay_on_loopback() -> None:
    """For the Ray that this process starts, and all its processes."""
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    os.environ.setdefault("RAY_worker_niceness", "0")
    if constants := sys.modules.get("ray._private.ray_constants"):  # which read it at import
        vars(constants)["ENABLE_RAY_CLUSTER"] = False


def use_own_token() -> None:
    """Other users of this machine can reach loopback too. Left alone, Ray writes to ~/.ray."""
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))


def skip_dashboard() -> None:
    """Its process asks the cloud metadata addresses where it runs, even when it is turned off."""
    _skip("start_api_server")


def skip_monitors() -> None:
    """A search needs no autoscaler, and its trials' output does not pass through Ray."""
    _skip("start_monitor")
    _skip("start_log_monitor")


def _skip(method: str) -> None:
    from ray._private.node import Node

    getattr(Node, method)  # a new name must not pass unnoticed
    setattr(Node, method, lambda *_, **__: None)


def local_ray_is_alive() -> bool:
    from ray._private import ray_constants, worker

    processes = worker._global_node.all_processes  # type: ignore[attr-defined]
    vital = (ray_constants.PROCESS_TYPE_GCS_SERVER, ray_constants.PROCESS_TYPE_RAYLET)
    return all(info.process.poll() is None for kind in vital for info in processes[kind])
