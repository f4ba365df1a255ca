"""What a callback needs to know of a running Tune experiment, and is not told."""

import inspect
from pathlib import Path
from typing import Any

from ray.tune.schedulers import TrialScheduler

from guild_raytune.compat.ray import versions
from guild_raytune.compat.ray.schedulers import base_of

with versions.internals():
    from ray.tune.execution.tune_controller import TuneController
    from ray.tune.result import DEFAULT_METRIC


class Experiment:
    """Made during a callback's `setup`, when `tune.run` and its controller are on the stack."""

    @versions.internals()
    def __init__(self) -> None:
        frame, scopes = inspect.currentframe(), []
        while frame := frame and frame.f_back:
            if frame.f_globals.get("__name__") in ("ray.tune.tune", TuneController.__module__):
                scopes.append(dict(frame.f_locals))
        self._controller = next(
            s["self"] for s in scopes if isinstance(s.get("self"), TuneController)
        )
        run = next(scope for scope in scopes if "search_alg" in scope and "mode" in scope)
        scheduler = self._controller._scheduler_alg
        searcher = getattr(self._controller._search_alg, "searcher", None)
        # Either may be wrapped, as by a ConcurrencyLimiter or a ResourceChangingScheduler.
        holders = base_of(scheduler), getattr(searcher, "searcher", searcher)
        self.metric = _first_text(run["metric"], *(getattr(h, "_metric", None) for h in holders))
        self.mode = _first_text(run["mode"], *(getattr(h, "_mode", None) for h in holders))
        storage = self._controller._storage
        self.name: str = storage.experiment_dir_name
        self.folder = Path(storage.experiment_fs_path)
        self.pruned: set[str] = set()
        self._controller._scheduler_alg = _PruneObserver(scheduler, self.pruned)

    @versions.internals()
    def stop(self, trial: Any) -> None:
        self._controller.request_stop_trial(trial)


def last_error(trial: Any) -> str:
    """`Trial.get_error` reads a copy that Tune makes only later."""
    text = Path(trial.error_file).read_text(errors="replace") if trial.error_file else ""
    return "".join(text.rpartition("Failure # ")[1:]) or "Tune gave no reason"


def _first_text(*values: Any) -> str | None:
    """Of several objectives, the first ranks the trials."""
    named = next((value for value in values if value and value != DEFAULT_METRIC), None)
    return named[0] if isinstance(named, list) else named


class _PruneObserver:
    """Wraps the scheduler. A STOP below its `max_t` is a prune."""

    def __init__(self, scheduler: Any, pruned: set[str]) -> None:
        self._scheduler, self._pruned = scheduler, pruned

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["_scheduler"], name)

    def on_trial_result(self, controller: Any, trial: Any, result: dict[str, Any]) -> Any:
        decision = self._scheduler.on_trial_result(controller, trial, result)
        if decision == TrialScheduler.STOP:
            self._note(trial, result)
        return decision

    def on_trial_remove(self, controller: Any, trial: Any) -> None:
        if trial.status == trial.PAUSED:
            self._note(trial, trial.last_result)
        self._scheduler.on_trial_remove(controller, trial)

    def _note(self, trial: Any, result: dict[str, Any]) -> None:
        base = base_of(self._scheduler)
        limit = getattr(base, "_max_t", None) or getattr(base, "_max_t_attr", None)
        if not limit or result.get(getattr(base, "_time_attr", ""), 0) < limit:
            self._pruned.add(trial.trial_id)
