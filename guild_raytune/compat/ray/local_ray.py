"""Starts a Ray that keeps to this machine, and to the user's priority."""

import logging
import os
import secrets
import sys
import warnings
from pathlib import Path
from typing import Any

from guild_raytune.compat import patching
from guild_raytune.compat.ray import versions
from guild_raytune.core.errors import RayError

_OBJECT_STORE = 256 << 20  # it carries only events
# The raylet starts these Python agents, and waits for the ports that each opens.
_DASHBOARD_AGENT: dict[str, tuple[str, ...]] = {
    "--dashboard_agent_command": ("METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN")
}
_RUNTIME_ENV_AGENT = {"--runtime_env_agent_command": ("RUNTIME_ENV_AGENT",)}
_QUICK_START = {
    "RAY_enable_metrics_collection": "0",  # they would go to the dashboard's agent
    # Or else Ray starts a worker for each CPU, however few trials run at once, and waits for all.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # The raylet often reaches for its object store too early, and would then wait for a second.
    "RAY_raylet_client_connect_timeout_milliseconds": "10",
    "RAY_raylet_client_num_connect_attempts": "1000",
}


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
    os.environ.update(RAY_memory_monitor_refresh_ms="0")
    os.environ.update(RAY_worker_oom_score_adjustment="0", RAY_DISABLE_FAILURE_SIGNAL_HANDLER="1")


def start(cpus: int, gpus: int, scratch: Path) -> None:
    import ray

    with versions.internals():
        from guild_raytune.compat.ray import no_serializers

    os.environ["RAY_preload_python_modules"] = no_serializers.__name__  # noqa: SIM112
    skip_dashboard()
    start_quickly(needs_runtime_envs=False)
    # A search needs no autoscaler, and its trials' output does not pass through Ray.
    _skip("start_monitor")
    _skip("start_log_monitor")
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


def start_quickly(needs_runtime_envs: bool) -> None:
    """Leaves out the waits and processes that a Ray for trials, with no dashboard, can spare."""
    _skip_agents(_DASHBOARD_AGENT | ({} if needs_runtime_envs else _RUNTIME_ENV_AGENT))
    for name, value in _QUICK_START.items():
        os.environ.setdefault(name, value)


@versions.internals()
def _skip_agents(agents: dict[str, tuple[str, ...]]) -> None:
    """Marks their ports as unused, and has the raylet start idle processes in their place."""
    from ray import _raylet
    from ray._private import services, utils

    def start_process(rays_own: Any, command: list[str], *args: Any, **kwargs: Any) -> Any:
        given = dict(part.split("=", 1) for part in command if "=" in part)
        for agent in agents.keys() & given.keys():
            for port in agents[agent]:
                name = getattr(_raylet, f"{port}_PORT_NAME")
                vars(_raylet)["persist_port"](given["--session_dir"], given["--node_id"], name, -1)
            # The raylet would die with an agent that ended.
            idle = f"{agent}=sh -c 'exec sleep 2147483647'"
            command = [idle if part.startswith(agent) else part for part in command]
        return rays_own(command, *args, **kwargs)

    if hasattr(_raylet, "persist_port"):
        patching.wrap(services, "start_ray_process", start_process)
        # Or else Ray imports the dashboard's libraries, only to choose an argument for its agent.
        patching.wrap(
            utils, "get_dashboard_dependency_error", lambda _: ImportError("no dashboard")
        )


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
