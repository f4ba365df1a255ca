"""For scripts that want more than being read. All of it works outside a search too."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from guild_raytune.client import connection
from guild_raytune.core import checkpoints
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.scalars import REPORT
from guild_raytune.core.values import as_scalars
from guild_raytune.resources import cpus, gpus


def report(metrics: Mapping[str, Any], checkpoint: str | os.PathLike[str] | None = None) -> None:
    """Records the numbers in `metrics`. A report that holds the objective is one step.

    `checkpoint` is a file or a folder from which the script could go on after this report. It is
    copied into the run before the call returns. Of several DDP ranks, only the first is heard.
    """
    if not isinstance(metrics, Mapping):
        raise TypeError(f"report() takes a dict such as {{'loss': 0.3}}, not {metrics!r}")
    if not connection.is_first_rank():
        return
    if checkpoint is not None and not os.path.exists(checkpoint):
        raise FileNotFoundError(f"save the checkpoint {checkpoint} before reporting it")
    trial, scalars, stored = connection.current(), as_scalars(metrics), None
    if checkpoint is not None and trial.run_dir and trial.context.saves_checkpoints:
        source = Path(os.path.abspath(checkpoint))
        stored = checkpoints.store(trial.run_dir, trial.step_of(REPORT, scalars), source)
        if not trial.in_search:
            checkpoints.keep_only(trial.run_dir, [stored])
    trial.report(REPORT, scalars, checkpoint=stored)
    trial.state_missing(REPORT, metrics)


def last_checkpoint() -> Path | None:
    """The copy of the last checkpoint that this trial reported, or None if it starts afresh."""
    trial = connection.current()
    return trial.run_dir / trial.checkpoint if trial.run_dir and trial.checkpoint else None


def allocation() -> Allocation:
    """The trial's `cpus`, `gpus`, `workers` and `threads`. Outside a search, all there is."""
    if held := connection.current().context.allocation:
        return held
    devices = gpus.detect(os.environ)
    count = cpus.detect(os.environ, cpus.current_mask()).count
    return Allocation(count, len(devices), devices=devices)
