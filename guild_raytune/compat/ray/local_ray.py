"""Starts a Ray that keeps to this machine, and to the user's priority."""

import logging
import os
import secrets
import sys
import warnings
from pathlib import Path
from typing import Any

from guild_raytune.compat.ray import versions
from guild_raytune.core.errors import RayError

_OBJECT_STORE = 256 << 20  # it carries only events
_AGENTS = ("--dashboard_agent_command", "--runtime_env_agent_command")
_AGENT_PORTS = ("METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN", "RUNTIME_ENV_AGENT")


def stay_on_loopback() -> None:
    """For the Ray that this process starts, and all its processes."""
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    os.environ.setdefault("RAY_worker_niceness", "0")
    if constants := sys.modules.get("ray._private.ray_constants"):  # which read it at import
        vars(constants)["ENABLE_RAY_CLUSTER"] = False


def make_private() -> None:
    """Comes before the import of Ray."""
    stay_on_loopback()
    # Other users of this machine can reach loopback too. Left alone, Ray writes to ~/.ray.
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    # Ray's monitor would kill our actors when a trial fills the memory. The kernel kills the trial.
    os.environ.update(RAY_memory_monitor_refresh_ms="0", RAY_enable_metrics_collection="0")
    os.environ.update(RAY_worker_oom_score_adjustment="0", RAY_DISABLE_FAILURE_SIGNAL_HANDLER="1")
    # Or else Ray starts a worker for each CPU, however few trials run at once, and waits for all.
    os.environ.update(RAY_enable_worker_prestart="0", RAY_prestart_worker_first_driver="0")


def start(cpus: int, gpus: int, scratch: Path) -> None:
    import ray

    with versions.internals():
        from guild_raytune.compat.ray import no_serializers

    os.environ["RAY_preload_python_modules"] = no_serializers.__name__  # noqa: SIM112
    skip_dashboard()
    # A search needs no autoscaler, and its trials' output does not pass through Ray.
    _skip("start_monitor")
    _skip("start_log_monitor")
    _skip_agents()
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
                logging_level=logging.CRITICAL,
                _temp_dir=str(scratch),
            )
    except Exception as error:
        raise RayError(
            f"Ray did not start: {error}\nIt needs {_OBJECT_STORE >> 20} MB in /dev/shm or "
            f"{scratch.parent}, and a loopback interface. RAY_TMPDIR names another folder."
        ) from None


def skip_dashboard() -> None:
    """Its process asks the cloud metadata addresses where it runs, even when it is turned off."""
    _skip("start_api_server")


@versions.internals()
def _skip_agents() -> None:
    """The raylet starts two Python agents, for the dashboard and for runtime environments, and
    waits two seconds for their ports. A search uses neither, so they are marked unused."""
    from ray import _raylet
    from ray._private import services

    rays_own = services.start_ray_process

    def start_process(command: list[str], *args: Any, **kwargs: Any) -> Any:
        given = dict(part.split("=", 1) for part in command if "=" in part)
        if all(agent in given for agent in _AGENTS):
            for port in _AGENT_PORTS:
                name = getattr(_raylet, f"{port}_PORT_NAME")
                vars(_raylet)["persist_port"](given["--session_dir"], given["--node_id"], name, -1)
            # The raylet would die with an agent that ended.
            idle = [f"{agent}=sh -c 'exec sleep 2147483647'" for agent in _AGENTS]
            command = [part for part in command if not part.startswith(_AGENTS)] + idle
        return rays_own(command, *args, **kwargs)

    if hasattr(_raylet, "persist_port"):
        services.start_ray_process = start_process


@versions.internals()
def _skip(method: str) -> None:
    from ray._private.node import Node

    getattr(Node, method)  # a new name must not pass unnoticed
    setattr(Node, method, lambda *_, **__: None)


@versions.internals()
def is_alive() -> bool:
    from ray._private import ray_constants, worker

    processes = worker._global_node.all_processes
    vital = (ray_constants.PROCESS_TYPE_GCS_SERVER, ray_constants.PROCESS_TYPE_RAYLET)
    return all(info.process.poll() is None for kind in vital for info in processes[kind])
