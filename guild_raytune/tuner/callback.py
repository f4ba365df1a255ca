"""The Tune callback that records each trial as a Guild run."""

import atexit
import contextlib
import os
import sys
import traceback
from collections.abc import Iterator
from typing import Any, Protocol

from ray import tune

from guild_raytune.compat.ray.experiment import Experiment
from guild_raytune.core.errors import RayTuneError
from guild_raytune.reporting.console.printer import Console
from guild_raytune.store.search import SearchRecord
from guild_raytune.tuner import recorder
from guild_raytune.tuner.live import LiveExperiment


class Host(Protocol):
    """The `guild run` that a script runs under."""

    def search(self) -> SearchRecord: ...
    def check(self, trials: Any) -> None: ...


class GuildCallback(tune.Callback):
    """Give it to `RunConfig(callbacks=[...])`. Each experiment becomes a search in the Guild home.

    `metric` and `mode` rank the trials, if the experiment names none itself.
    Under `guild run` it is not needed.
    """

    host: Host | None = None

    def __init__(self, metric: str | None = None, mode: str | None = None) -> None:
        if mode not in (None, "min", "max"):
            raise ValueError(f"mode must be 'min' or 'max', but is {mode!r}")
        self._metric, self._mode = metric, mode
        self._live: LiveExperiment | None = None
        self._faults: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return GuildCallback, (self._metric, self._mode)  # Tune pickles its RunConfig

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """The experiment matters more than its record, so our faults are told and passed over."""
        try:
            yield
        except Exception as error:
            if (fault := f"{type(error).__name__}: {error}") not in self._faults:
                self._faults.add(fault)
                details = ""
                if not isinstance(error, OSError | RayTuneError):
                    details = f"\n{traceback.format_exc()}"
                print(
                    f"guild-raytune could not record this ({fault}). The experiment goes on, and "
                    f"'guild run raytune:import' can read its results later.{details}",
                    file=sys.stderr,
                )

    def setup(self, *_: Any, **__: Any) -> None:
        with self._guarded():
            experiment = Experiment()
            search = self.host.search() if self.host else _own_search(experiment.name)
            self._console = Console(search)
            metric, mode = self._ranking(experiment.metric, experiment.mode)
            self._live = LiveExperiment(experiment, search, metric, mode)

    def _ranking(self, metric: str | None, mode: str | None) -> tuple[str | None, str | None]:
        """Fills in from the experiment's metric and mode. That mode is only for that metric."""
        if self._metric and metric not in (None, self._metric):
            return self._metric, self._mode
        return self._metric or metric, self._mode or mode

    def _pass_on(self, method: str, *args: Any) -> None:
        with self._guarded():
            if self._live:
                getattr(self._live, method)(*args)

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self._pass_on("start", trial)

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: Any, **_: Any
    ) -> None:
        self._pass_on("result", trial, result)

    def on_checkpoint(
        self, iteration: int, trials: Any, trial: Any, checkpoint: Any, **_: Any
    ) -> None:
        self._pass_on("checkpoint", trial, checkpoint)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self._pass_on("complete", trial)

    def on_trial_recover(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self._pass_on("fail", trial, True)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self._pass_on("fail", trial, False)

    def on_step_end(self, iteration: int, trials: Any, **_: Any) -> None:
        self._pass_on("update")
        if self.host:
            self.host.check(trials)

    def on_experiment_end(self, trials: Any, **_: Any) -> None:
        self._pass_on("finish", trials)
        with self._guarded():
            if self._live:
                search, self._live = self._live.search, None
                self._console.summary(f"Search {search.run.short_id} ended after")
                if not self.host:
                    _end(search)


def _own_search(name: str) -> SearchRecord:
    search = recorder.new_search(name, "tuner")
    search.run.mark_running(os.getpid())
    atexit.register(_end, search)  # Tune calls no callback when it raises
    return search


def _end(search: SearchRecord) -> None:
    with contextlib.suppress(OSError):
        if search.run.status == "running":
            search.abandon()
            search.run.mark_ended(recorder.exit_status(search))
