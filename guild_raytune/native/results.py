"""Separates a Tune result's own metrics from Ray's bookkeeping."""

from collections.abc import Mapping
from typing import Any

from guild_raytune.values import as_scalars

STEP = "training_iteration"

_BOOKKEEPING = frozenset(
    f"""{STEP} __duplicate__ checkpoint_dir_name checkpoint_path config date done episodes_total
    experiment_id experiment_tag hostname iterations_since_restore node_ip perf pid
    should_checkpoint time_since_restore time_this_iter_s time_total_s timestamp
    timesteps_since_restore timesteps_total trial_id warmup_time""".split()
)


def metrics(result: Mapping[str, Any], objective: str = "") -> dict[str, float]:
    def is_own(name: str) -> bool:
        return name == objective or name.partition("/")[0] not in _BOOKKEEPING

    return as_scalars({name: value for name, value in result.items() if is_own(str(name))})
