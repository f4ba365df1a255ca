"""What Ray knows of a cluster and offers no public way to ask."""

from typing import Any

from guild_raytune.compat.ray import versions


@versions.internals()
def launchable_nodes() -> list[dict[str, float]]:
    """The resources of each kind of node that an autoscaler may add."""
    from ray._private.state import state

    config: Any = state.get_cluster_config()
    groups = config.node_group_configs if config else []
    return [dict(group.resources) for group in groups if group.max_count != 0]


@versions.internals()
def resolve(address: str) -> str | None:
    """`HOST:PORT` of the head, also for `auto`. None if no Ray runs here."""
    from ray._private import services

    try:
        return services.canonicalize_bootstrap_address(address)
    except (ConnectionError, ValueError, OSError):
        return None


@versions.internals()
def latest() -> str | None:
    """The cluster that `ray start` has left on this machine, which a bare `ray.init()` joins."""
    from ray._private import services

    return services.find_bootstrap_address(None)


@versions.internals()
def has_tpu() -> bool:
    """By the machine's device files."""
    from ray._private.accelerators.tpu import TPUAcceleratorManager

    return TPUAcceleratorManager.get_current_node_num_accelerators() > 0
