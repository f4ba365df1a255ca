"""Lets a trainable run in a plain process, with `tune.report` and its kin leading to us."""

from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ray import tune

from guild_raytune.compat.ray import STEP, local_ray, versions
from guild_raytune.core.allocation import Allocation

with versions.internals():
    from ray.train._internal import session
    from ray.train._internal.checkpoint_manager import _TrainingResult


def open_for_function(
    report: Callable[..., None], checkpoint: Path | None, held: Allocation
) -> None:
    run_dir = Path.cwd()
    vars(session)["_session"] = SimpleNamespace(
        report=report,
        loaded_checkpoint=checkpoint and tune.Checkpoint.from_directory(checkpoint),
        trial_id=run_dir.name[:8],
        trial_name=run_dir.name[:8],
        trial_dir=str(run_dir),
        trial_resources=_resources(held),
        experiment_name="raytune",
        world_rank=None,
    )


def instantiate(
    kind: Any, config: dict[str, Any], checkpoint: Path | None, step: int, held: Allocation
) -> Any:
    run_dir = Path.cwd()

    class InRun(kind):
        trial_id = trial_name = run_dir.name[:8]
        trial_resources = _resources(held)

        def _setup_logdir(self) -> None:  # or else it makes one in ~/ray_results
            self._logdir = str(run_dir)

    local_ray.stay_on_loopback()  # a Trainable looks up the machine's address
    trainable = InRun(config)
    if checkpoint:
        saved = tune.Checkpoint.from_directory(checkpoint)
        trainable.restore(_TrainingResult(saved, {STEP: step}))
    return trainable


def _resources(held: Allocation) -> Any:
    return tune.PlacementGroupFactory([{"CPU": held.cpus, "GPU": held.gpus}])
