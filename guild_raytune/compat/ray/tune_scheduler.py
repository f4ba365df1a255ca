"""Asks one of Tune's schedulers what should become of each configuration.

A scheduler expects Tune's controller and its trials. Here it gets this class, and a stub trial
for each configuration. So it can be told of earlier runs, and of the mean of several.
"""

import math
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from ray.tune import PlacementGroupFactory
from ray.tune.experiment import Trial
from ray.tune.schedulers import HyperBandScheduler, PopulationBasedTraining, TrialScheduler

from guild_raytune.algorithms.scheduler import Decision, Exploit, Scheduler
from guild_raytune.compat.ray import STEP, versions
from guild_raytune.core.events import Allocation, Flags, Objective
from guild_raytune.core.results import Result

LOSS = "raytune_loss"  # the objective, with lower always better
AT_CHECKPOINT = "raytune_at_checkpoint"

_WORST = 1e100  # in place of NaN and infinity, which no scheduler compares sensibly


@dataclass
class _Stub:
    trial: Trial
    step: int = 0
    has_checkpoint: bool = False


class TuneScheduler(Scheduler):
    search_alg = None
    _reuse_actors = False

    def __init__(
        self,
        scheduler: TrialScheduler,
        objective: Objective,
        request: Allocation,
        totals: Allocation,
        as_workers: bool = False,
    ) -> None:
        self._scheduler, self._objective, self._request = scheduler, objective, request
        self._stopped: list[int] = []
        self._exploits: dict[int, Exploit] = {}
        self._resource_updater = SimpleNamespace(
            get_num_cpus=lambda: totals.cpus, get_num_gpus=lambda: totals.gpus
        )
        self._stubs: dict[int, _Stub] = {}
        self._all: list[Trial] = []
        base = getattr(scheduler, "_base_scheduler", scheduler)
        self.pauses = isinstance(base, HyperBandScheduler | PopulationBasedTraining)
        self._as_workers = as_workers  # whether a bundle stands for each worker, or one for all

    def on_add(self, position: int, flags: Flags) -> None:
        with versions.internals():
            trial = Trial("raytune", config=dict(flags), trial_id=str(position), stub=True)
            trial.run_metadata.last_result = {}
        trial.placement_group_factory = self._bundles(self._request)
        self._stubs[position] = _Stub(trial)
        self._all.append(trial)
        self._scheduler.on_trial_add(self, trial)

    def choose(self) -> int | None:
        trial = self._scheduler.choose_trial_to_run(self)
        return int(trial.trial_id) if trial else None

    def is_paused(self, position: int) -> bool:
        statuses = (Trial.PAUSED, Trial.PENDING) if self.pauses else (Trial.PAUSED,)
        return position in self._stubs and self._stubs[position].trial.status in statuses

    def on_start(self, position: int, allocation: Allocation | None = None) -> None:
        if stub := self._stubs.get(position):
            stub.trial.status = Trial.RUNNING
        if stub and allocation:
            stub.trial.placement_group_factory = self._bundles(allocation)

    def on_checkpoint(self, position: int) -> None:
        if stub := self._stubs.get(position):
            stub.has_checkpoint = True

    def pop_stopped(self) -> int | None:
        return self._stopped.pop(0) if self._stopped else None

    def exploit(self, position: int) -> Exploit | None:
        return self._exploits.get(position)

    def on_exploit(self, position: int, step: int, flags: Flags) -> None:
        self._exploits.pop(position, None)
        self._stubs[position].step, self._stubs[position].trial.config = step, dict(flags)

    def on_result(self, position: int, result: Result, at_checkpoint: bool = False) -> Decision:
        """The steps that a retry repeats are passed over, as are those on the way to a pause."""
        stub, step, objective = self._stubs.get(position), result.step, self._objective
        if not stub or step <= stub.step or stub.trial.status != Trial.RUNNING:
            return Decision.CONTINUE
        value = result.metrics[objective.name]
        loss = objective.loss(value) if math.isfinite(value) else _WORST
        metrics = {**result.metrics, objective.name: objective.loss(loss), LOSS: loss, STEP: step}
        metrics |= {"time_total_s": step, AT_CHECKPOINT: at_checkpoint}
        trial, flags = stub.trial, stub.trial.config
        stub.step, trial.run_metadata.last_result = step, metrics
        decision = self._scheduler.on_trial_result(self, trial, metrics)
        if trial.config is not flags and isinstance(trial.checkpoint, _Saved):
            self._exploits[position] = Exploit(trial.checkpoint.position, trial.config)
        if decision == TrialScheduler.STOP:
            self.on_end(position)
            return Decision.STOP
        if decision == TrialScheduler.PAUSE:
            trial.status = Trial.PAUSED
            self.choose()  # where resizing takes effect, and of two at once it would drop one
        return Decision.PAUSE if trial.status == Trial.PAUSED else Decision.CONTINUE

    def on_end(self, position: int, failed: bool = False) -> None:
        if not (stub := self._stubs.pop(position, None)):
            return
        self._exploits.pop(position, None)
        trial, controller = stub.trial, self
        if failed:
            self._scheduler.on_trial_error(controller, trial)
        elif trial.status == Trial.RUNNING and stub.step:
            result = trial.run_metadata.last_result
            self._scheduler.on_trial_complete(controller, trial, result)
        else:
            self._scheduler.on_trial_remove(controller, trial)
        trial.status = Trial.ERROR if failed else Trial.TERMINATED

    def request(self, position: int) -> Allocation | None:
        if position not in self._stubs:
            return None
        bundles = self._stubs[position].trial.placement_group_factory.bundles
        if self._as_workers:
            return Allocation(self._request.cpus, self._request.gpus, len(bundles))
        workers = self._request.workers
        cpus, gpus = (bundles[0].get(kind, 0) for kind in ("CPU", "GPU"))
        return Allocation(
            _tidy(max(self._request.cpus, cpus // workers if workers > 1 else cpus)),
            _tidy(max(self._request.gpus, gpus // workers)),
            workers,
        )

    def _bundles(self, allocation: Allocation) -> PlacementGroupFactory:
        if self._as_workers:
            each = {"CPU": allocation.cpus, "GPU": allocation.gpus}
            return PlacementGroupFactory([each] * allocation.workers)
        return PlacementGroupFactory([{"CPU": allocation.total_cpus, "GPU": allocation.total_gpus}])

    # What follows is the part of Tune's controller that schedulers call.

    def get_trials(self) -> list[Trial]:
        return self._all

    def get_live_trials(self) -> list[Trial]:
        return [stub.trial for stub in self._stubs.values()]

    def stop_trial(self, trial: Trial) -> None:
        self._stopped.append(int(trial.trial_id))
        self.on_end(int(trial.trial_id))

    def pause_trial(self, trial: Trial, should_checkpoint: bool = True) -> None:
        trial.status = Trial.PAUSED

    def _set_trial_status(self, trial: Trial, status: str) -> None:
        trial.status = status

    def _schedule_trial_save(self, trial: Trial, result: Any = None) -> "_Saved | None":
        position = int(trial.trial_id)
        return _Saved(position) if self._stubs[position].has_checkpoint else None


@dataclass(frozen=True)
class _Saved:
    """Stands for a configuration's last checkpoint."""

    position: int


def _tidy(amount: float) -> float:
    return int(amount) if amount == int(amount) else amount
