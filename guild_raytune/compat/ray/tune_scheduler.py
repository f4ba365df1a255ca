"""Asks one of Tune's schedulers what should become of each configuration.

A scheduler expects Tune's controller and its trials. Here it gets this class, and a stub trial
for each configuration. So it can be told of earlier runs, and of the mean of several.
"""

import math
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Protocol

from ray.tune import PlacementGroupFactory
from ray.tune.experiment import Trial
from ray.tune.schedulers import (
    HyperBandForBOHB,
    HyperBandScheduler,
    PopulationBasedTraining,
    TrialScheduler,
)

from guild_raytune.algorithms.scheduler import Decision, Exploit, Scheduler
from guild_raytune.compat.ray import STEP, versions
from guild_raytune.core import factories
from guild_raytune.core.events import Allocation, Flags, Objective
from guild_raytune.core.results import Result

LOSS = "raytune_loss"  # the objective, with lower always better
AT_CHECKPOINT = "raytune_at_checkpoint"


class Loss(Protocol):
    def loss(self, position: int, result: Result) -> float: ...
    def on_end(self, position: int, result: Result | None) -> None: ...


def as_tune_result(result: Result) -> dict[str, Any]:
    return {"time_total_s": result.seconds, **result.metrics, STEP: result.step}


def settings_of(scheduler: Any) -> tuple[str | None, str | None, list[str]]:
    """The metric and the mode that it was made with, and the flags that it mutates."""
    mutated = getattr(scheduler, "_hyperparam_bounds", None)
    mutated = mutated or getattr(scheduler, "_hyperparam_mutations", ())
    return getattr(scheduler, "metric", None), getattr(scheduler, "_mode", None), list(mutated)


@dataclass
class _Stub:
    trial: Trial
    flags: Flags  # the trial's config, until PBT gives it another
    step: int = 0
    has_checkpoint: bool = False


class TuneScheduler(Scheduler):
    _reuse_actors = False

    def __init__(
        self,
        scheduler: TrialScheduler,
        objective: Objective,
        loss: Loss,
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
        self.is_for_bohb = isinstance(base, HyperBandForBOHB)
        self.needs_population = self.pauses and not self.is_for_bohb
        self._loss, self._name = loss, f"the scheduler {type(base).__name__}"
        wanted = (getattr(base, "metric", None), getattr(base, "_time_attr", None))
        given = (None, LOSS, STEP, "time_total_s", objective.name)
        self.metrics = [name for name in wanted if name and name not in given]
        if isinstance(base, PopulationBasedTraining):
            base._log_config = False  # the runs record each change
        ignore = SimpleNamespace(on_pause=lambda _id: None, on_unpause=lambda _id: None)
        self.connect(ignore, {})
        self._as_workers = as_workers  # whether a bundle stands for each worker, or one for all

    def connect(self, searcher: Any, notes: dict[int, dict[str, Any]]) -> None:
        """`notes` gets what the scheduler adds to a result, for the searcher."""
        self.search_alg, self._notes = SimpleNamespace(searcher=searcher), notes

    def on_add(self, position: int, flags: Flags) -> None:
        with versions.internals():
            trial = Trial("raytune", config=dict(flags), trial_id=str(position), stub=True)
            trial.run_metadata.last_result = {}
        trial.placement_group_factory = self._bundles(self._request)
        self._stubs[position] = _Stub(trial, trial.config)
        self._all.append(trial)
        with factories.blaming(self._name):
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
            self._show_checkpoint(position)

    @versions.internals()
    def _show_checkpoint(self, position: int) -> None:
        """PBT with `synch` takes a paused trial's checkpoint from the trial itself."""
        manager = self._stubs[position].trial.run_metadata.checkpoint_manager
        manager._latest_checkpoint_result = SimpleNamespace(checkpoint=_Saved(position))

    def pop_stopped(self) -> int | None:
        return self._stopped.pop(0) if self._stopped else None

    def exploit(self, position: int) -> Exploit | None:
        return self._exploits.get(position)

    def on_exploit(self, position: int, step: int, flags: Flags) -> None:
        self._exploits.pop(position, None)
        stub = self._stubs[position]
        stub.step = step
        stub.flags = stub.trial.config = dict(flags)
        self._show_checkpoint(position)

    def on_result(self, position: int, result: Result, at_checkpoint: bool = False) -> Decision:
        """The steps that a retry repeats are passed over, as are those on the way to a pause."""
        stub, step, objective = self._stubs.get(position), result.step, self._objective
        if not stub or step <= stub.step or stub.trial.status != Trial.RUNNING:
            return Decision.CONTINUE
        if not all(name in result.metrics for name in self.metrics):
            return Decision.CONTINUE
        loss, trial = self._loss.loss(position, result), stub.trial
        metrics = as_tune_result(result) | {LOSS: loss, AT_CHECKPOINT: at_checkpoint}
        if not math.isfinite(metrics[objective.name]):
            metrics[objective.name] = objective.loss(loss)
        stub.step, trial.run_metadata.last_result = step, metrics
        with factories.blaming(self._name):
            decision = self._scheduler.on_trial_result(self, trial, metrics)
        if self.is_for_bohb:
            self._notes[position] = {"hyperband_info": metrics["hyperband_info"]}
        self._find_exploits()
        if decision == TrialScheduler.STOP:
            self.on_end(position)
            return Decision.STOP
        if decision == TrialScheduler.PAUSE:
            trial.status = Trial.PAUSED
            self.choose()  # where resizing takes effect, and of two at once it would drop one
        return Decision.PAUSE if trial.status == Trial.PAUSED else Decision.CONTINUE

    def _find_exploits(self) -> None:
        """With `synch`, one trial's result decides on all the others too."""
        for position, stub in self._stubs.items() if self.pauses else ():
            trial = stub.trial
            if trial.config is not stub.flags and isinstance(trial.checkpoint, _Saved):
                stub.flags = trial.config
                flags = {n: v.item() if hasattr(v, "item") else v for n, v in trial.config.items()}
                self._exploits[position] = Exploit(trial.checkpoint.position, flags)

    def on_end(self, position: int, result: Result | None = None, failed: bool = False) -> None:
        if result or failed:
            self._loss.on_end(position, result)
        if not (stub := self._stubs.pop(position, None)):
            return
        self._exploits.pop(position, None)
        trial, controller = stub.trial, self
        if failed:
            self._scheduler.on_trial_error(controller, trial)
        elif trial.status == Trial.RUNNING and stub.step:
            self._scheduler.on_trial_complete(controller, trial, trial.run_metadata.last_result)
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
