"""Stands in for Tune's controller and its trials, which Tune's schedulers expect."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from ray.tune.experiment import Trial

from guild_raytune.compat.ray import versions
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.values import Flags


def base_of(scheduler: Any) -> Any:
    """What a ResourceChangingScheduler wraps."""
    return getattr(scheduler, "_base_scheduler", scheduler)


def settings_of(scheduler: Any) -> tuple[str | None, str | None, str | None, list[str]]:
    """The metric, the mode and the time axis that it was made with, and the flags it mutates."""
    mutated = getattr(scheduler, "_hyperparam_bounds", None)
    mutated = mutated or getattr(scheduler, "_hyperparam_mutations", ())
    metric, mode, axis = (getattr(scheduler, n, None) for n in ("metric", "_mode", "_time_attr"))
    return metric, mode, axis, list(mutated)


@versions.internals()
def log_no_changes(pbt: Any) -> None:
    """The runs record each change."""
    if pbt._log_config:
        pbt._log_config = False


@dataclass(frozen=True)
class Saved:
    """Stands for a configuration's last checkpoint."""

    position: int


@versions.internals()
def show_own_checkpoint(trial: Trial) -> None:
    """PBT takes a paused trial's checkpoint from the trial itself, and puts a clone's there."""
    saved = SimpleNamespace(checkpoint=Saved(int(trial.trial_id)))
    trial.run_metadata.checkpoint_manager._latest_checkpoint_result = saved


class StubController:
    _reuse_actors = False

    def __init__(self, totals: Allocation, searcher: Any, stop: Callable[[Trial], None]) -> None:
        self.live: dict[int, Trial] = {}
        self.stop_trial = stop
        self.with_checkpoint: set[int] = set()
        self.search_alg = SimpleNamespace(searcher=searcher)
        self._all: list[Trial] = []
        self._resource_updater = SimpleNamespace(
            get_num_cpus=lambda: totals.cpus, get_num_gpus=lambda: totals.gpus
        )

    @versions.internals()
    def add(self, position: int, flags: Flags) -> Trial:
        trial = Trial("raytune", config=dict(flags), trial_id=str(position), stub=True)
        trial.run_metadata.last_result = {}
        show_own_checkpoint(trial)
        self.live[position] = trial
        self._all.append(trial)
        return trial

    def get_trials(self) -> list[Trial]:
        return self._all

    def get_live_trials(self) -> list[Trial]:
        return list(self.live.values())

    def pause_trial(self, trial: Trial, should_checkpoint: bool = True) -> None:
        trial.status = Trial.PAUSED

    def _set_trial_status(self, trial: Trial, status: str) -> None:
        trial.status = status

    def _schedule_trial_save(self, trial: Trial, result: Any = None) -> Saved | None:
        position = int(trial.trial_id)
        return Saved(position) if position in self.with_checkpoint else None
