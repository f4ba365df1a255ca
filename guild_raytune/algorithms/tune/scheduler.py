"""Asks one of Tune's schedulers what should become of each configuration.

Tune's schedulers act by changing their trials. So each configuration has a stub trial, whose
changes become actions.
"""

import math
from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

from ray.tune import PlacementGroupFactory, schedulers
from ray.tune.experiment import Trial

from guild_raytune.algorithms.dominance import Dominance
from guild_raytune.algorithms.fairness import Fairness
from guild_raytune.algorithms.history import Entry, History
from guild_raytune.algorithms.scheduler import (
    Action,
    Budget,
    Clone,
    Draw,
    Pause,
    Resize,
    Resume,
    Scheduler,
    Stop,
)
from guild_raytune.algorithms.searcher import Searcher
from guild_raytune.algorithms.tune.searcher import TuneSearcher, as_tune_result
from guild_raytune.compat.ray import STEP
from guild_raytune.compat.ray import schedulers as stubs
from guild_raytune.core import factories
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.results import Result
from guild_raytune.core.states import State

LOSS = "raytune_loss"  # the objective, with lower always better
AT_CHECKPOINT = "raytune_at_checkpoint"


class TuneScheduler(Scheduler):
    def __init__(self, history: History, inner: Any, totals: Allocation, searcher: Searcher):
        super().__init__(history)
        self._inner, self._fairness, base = inner, Fairness(history), stubs.base_of(inner)
        self._dominance = Dominance(history, self._fairness.curves)
        self._name = f"the scheduler {type(base).__name__}"
        self._is_pbt = isinstance(base, schedulers.PopulationBasedTraining)
        # These tie their trials to one another, and say when each starts.
        self._has_population = self._is_pbt or isinstance(base, schedulers.HyperBandScheduler)
        self._is_guarded = not (self._plan.scheduler.is_custom or self._has_population)
        self._is_placed = self._is_guarded and self._plan.options.resize == "no"
        self.is_for_bohb = isinstance(base, schedulers.HyperBandForBOHB)
        metric, _, axis, _ = stubs.settings_of(base)
        given = (None, LOSS, STEP, "time_total_s", self._plan.objective.name)
        self.metrics = [name for name in (metric, axis) if name and name not in given]
        if self._is_pbt:
            stubs.log_no_changes(base)

        # BOHB's scheduler tells its searcher of each pause.
        self._searcher = searcher
        listener = SimpleNamespace(
            on_pause=partial(self._tell_searcher, "on_pause"),
            on_unpause=partial(self._tell_searcher, "on_unpause"),
        )
        self._controller = stubs.StubController(totals, listener, self._stop)
        self._trials, self._paused = self._controller.live, dict[int, None]()
        self._actions: list[Action] = []

    def _tell_searcher(self, method: str, trial_id: str) -> None:
        if isinstance(self._searcher, TuneSearcher):
            self._searcher.pass_on(method, int(trial_id))

    def _take_actions(self) -> list[Action]:
        actions, self._actions = self._actions, []
        return actions

    def on_room(self, left: Budget, may_draw: bool) -> list[Action]:
        """A population is drawn whole before any of it starts, but BOHB draws one at a time."""
        has_new = self.is_for_bohb and any(not self._trials[p].last_result for p in self._paused)
        if may_draw and self._has_population and not has_new:
            return [Draw()]
        if (position := self._choose()) is not None:
            del self._paused[position]
            self._trials[position].status = Trial.RUNNING
            self._actions.append(Resume(position))
        elif may_draw and not self._has_population:
            self._actions.append(Draw())
        return self._take_actions()

    def _choose(self) -> int | None:
        while self._paused and (trial := self._inner.choose_trial_to_run(self._controller)):
            if int(trial.trial_id) in self._paused:
                return int(trial.trial_id)
            trial.status = Trial.RUNNING  # it has started, and has not reported yet
        # HyperBand can wait for a trial that has ended. One more step gets it going again.
        is_idle = len(self._paused) == len(self._trials)
        return next(iter(self._paused), None) if is_idle else None

    def on_add(self, entry: Entry) -> list[Action]:
        trial = self._controller.add(entry.position, entry.flags)
        trial.placement_group_factory = self._bundles(self._plan.request)
        with factories.blaming(self._name):
            self._inner.on_trial_add(self._controller, trial)
        if self._has_population:
            self._pause(entry.position)
        return self._take_actions()

    def on_restart(self, entry: Entry, results: Sequence[Result]) -> list[Action]:
        """A population starts afresh, without its ended trials."""
        if self._has_population:
            return self.on_add(entry) if entry.state == State.RUNNING else []
        self.on_add(entry)
        for result in self._fairness.placed(entry, results) if self._is_placed else results:
            self._tell(entry, result)
            self._actions.clear()
            self._paused.clear()
        if entry.state != State.RUNNING:
            self.on_end(entry)
        return []

    def on_result(self, entry: Entry, result: Result, left: Budget) -> list[Action]:
        results = self._fairness.placed(entry, [result]) if self._is_placed else [result]
        decisions = [self._tell(entry, each) for each in results]
        if not (trial := self._trials.get(entry.position)) or not decisions:
            return self._take_actions()
        if decisions[-1] == schedulers.TrialScheduler.STOP and self._may_prune(entry):
            self._stop(trial)
        elif decisions[-1] == schedulers.TrialScheduler.PAUSE or trial.status == Trial.PAUSED:
            trial.status = Trial.PAUSED
            self._resize(entry.position)
            self._pause(entry.position)
        return self._take_actions()

    def _may_prune(self, entry: Entry) -> bool:
        if not self._is_guarded:
            return True
        return self._fairness.may_prune(entry) and self._fairness.is_clearly_behind(entry)

    def _tell(self, entry: Entry, result: Result) -> str | None:
        """Returns its decision."""
        position, trial = entry.position, self._trials.get(entry.position)
        if not trial or not all(name in result.metrics for name in self.metrics):
            return None
        trial.status, trial.config = Trial.RUNNING, dict(entry.flags)
        if entry.has_checkpoint:
            self._controller.with_checkpoint.add(position)
        if entry.allocation and self._plan.options.resize != "no":
            trial.placement_group_factory = self._bundles(entry.allocation)
        trial.run_metadata.last_result = metrics = self._metrics(entry, result)
        with factories.blaming(self._name):
            decision = self._inner.on_trial_result(self._controller, trial, metrics)
        if self.is_for_bohb and isinstance(self._searcher, TuneSearcher):
            self._searcher.notes[position] = {"hyperband_info": metrics["hyperband_info"]}
        if self._is_pbt:
            self._find_clones()
        return decision

    def _metrics(self, entry: Entry, result: Result) -> dict[str, Any]:
        loss, objective = self._dominance.loss(entry, result), self._plan.objective
        metrics = as_tune_result(result) | {LOSS: loss, AT_CHECKPOINT: entry.is_at_checkpoint}
        if not math.isfinite(metrics[objective.name]):
            metrics[objective.name] = objective.loss(loss)
        return metrics

    def _pause(self, position: int) -> None:
        self._paused[position] = None
        self._actions.append(Pause(position))

    def _stop(self, trial: Trial) -> None:
        self._actions.append(Stop(int(trial.trial_id)))
        self._remove(int(trial.trial_id), is_failed=False)

    def _find_clones(self) -> None:
        """With `synch`, one trial's result decides on all the others too."""
        for position, trial in self._trials.items():
            if isinstance(saved := trial.checkpoint, stubs.Saved) and saved.position != position:
                flags = {n: v.item() if hasattr(v, "item") else v for n, v in trial.config.items()}
                self._actions.append(Clone(position, saved.position, flags))
            stubs.show_own_checkpoint(trial)

    def on_end(self, entry: Entry) -> list[Action]:
        for result in self._fairness.placed(entry, []):
            self._tell(entry, result)
        self._remove(entry.position, entry.state == State.FAILED)
        return self._take_actions()

    def _remove(self, position: int, is_failed: bool) -> None:
        self._paused.pop(position, None)
        if not (trial := self._trials.pop(position, None)):
            return
        if is_failed:
            self._inner.on_trial_error(self._controller, trial)
        elif trial.status == Trial.RUNNING and (last := trial.run_metadata.last_result):
            self._inner.on_trial_complete(self._controller, trial, last)
        else:
            self._inner.on_trial_remove(self._controller, trial)
        trial.status = Trial.ERROR if is_failed else Trial.TERMINATED

    def _resize(self, position: int) -> None:
        if self._plan.options.resize == "no":
            return
        self._inner.choose_trial_to_run(self._controller)  # where it changes a paused trial's size
        bundles, base = self._trials[position].placement_group_factory.bundles, self._plan.request
        if self._plan.options.resize_workers:
            self._actions.append(Resize(position, Allocation(base.cpus, base.gpus, len(bundles))))
            return
        cpus, gpus = (bundles[0].get(kind, 0) for kind in ("CPU", "GPU"))
        if base.workers > 1:
            cpus //= base.workers
        cpus, gpus = _tidy(max(base.cpus, cpus)), _tidy(max(base.gpus, gpus // base.workers))
        self._actions.append(Resize(position, Allocation(cpus, gpus, base.workers)))

    def _bundles(self, allocation: Allocation) -> PlacementGroupFactory:
        """A bundle for each worker under `resize-workers`, and otherwise one bundle for all."""
        if self._plan.options.resize_workers:
            each = {"CPU": allocation.cpus, "GPU": allocation.gpus}
            return PlacementGroupFactory([each] * allocation.workers)
        return PlacementGroupFactory([{"CPU": allocation.total_cpus, "GPU": allocation.total_gpus}])


def _tidy(amount: float) -> float:
    return int(amount) if amount == int(amount) else amount
