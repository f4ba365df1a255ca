"""Reads a Tune result: which numbers are the script's own, and which of them is the objective."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from guild_raytune.compat.ray import STEP
from guild_raytune.core.objective import Objective
from guild_raytune.core.values import as_scalars

_BOOKKEEPING = frozenset(
    f"""{STEP} __duplicate__ checkpoint_dir_name checkpoint_path config date done episodes_total
    experiment_id experiment_tag hostname iterations_since_restore node_ip perf pid
    should_checkpoint time_since_restore time_this_iter_s time_total_s timestamp
    timesteps_since_restore timesteps_total trial_id warmup_time""".split()
)
_USUAL = ("val/loss", "val_loss", "loss", "mean_loss", "mean_accuracy")
_HIGHER_IS_BETTER = re.compile(r"acc|auc|f1|score|reward|return|precision|recall|iou|bleu", re.I)
_LOWER_IS_BETTER = re.compile(r"loss|err|mse|mae|perplexity|ppl", re.I)


def metrics(result: Mapping[str, Any], objective: str = "") -> dict[str, float]:
    def is_own(name: str) -> bool:
        return name == objective or name.partition("/")[0] not in _BOOKKEEPING

    return as_scalars({name: value for name, value in result.items() if is_own(str(name))})


def objective(
    metric: str | None, mode: str | None, results: Iterable[Mapping[str, Any]]
) -> Objective | None:
    """What the experiment left unsaid is taken from the names in its results, if they tell."""
    names = {name for result in results for name in metrics(result)}
    name = metric or next((name for name in _USUAL if name in names), "")
    if not name and len(names) == 1:
        (name,) = names
    if name and mode:
        return Objective(name, mode == "max")
    if _LOWER_IS_BETTER.search(name):
        return Objective(name)
    return Objective(name, maximize=True) if _HIGHER_IS_BETTER.search(name) else None
