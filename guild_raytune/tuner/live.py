"""Follows the trials of an experiment while Tune runs it."""

import contextlib
import os
import queue
import socket
import time
from pathlib import Path
from typing import Any

from guild_raytune.compat.ray import STEP, workers
from guild_raytune.compat.ray.experiment import Experiment, last_error
from guild_raytune.core import privacy
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.errors import UsageError
from guild_raytune.core.events import STDERR, Ended, Started
from guild_raytune.core.states import StopReason
from guild_raytune.store.search import SearchRecord
from guild_raytune.store.trial import TrialRecord
from guild_raytune.tuner import importer, results, stored
from guild_raytune.tuner.recorder import TuneRecorder, origin

_QUIET_SECONDS = 1.2  # Ray's log monitor may take this long to pass on a worker's last lines


class LiveExperiment:
    def __init__(
        self, experiment: Experiment, search: SearchRecord, metric: str | None, mode: str | None
    ) -> None:
        self.search, self._experiment = search, experiment
        self._metric, self._mode = metric, mode
        self._recorder = TuneRecorder(search, results.objective(metric, mode, []))
        self._records: dict[str, TrialRecord] = {}
        self._running: dict[str, Any] = {}
        self._stopped: set[str] = set()
        self._early_output: dict[str, list[tuple[str, int]]] = {}
        self._lines: queue.SimpleQueue[tuple[str, int, list[str]]] = queue.SimpleQueue()
        self._secrets = privacy.secret_values(os.environ)
        workers.listen(lambda *batch: self._lines.put(batch))

    def _origin(self, trial: Any) -> str:
        return origin(self._experiment.name, trial.relative_logdir or trial.trial_id)

    def _stored(self, trial: Any) -> stored.StoredTrial | None:
        """What an earlier driver left of a trial that `Tuner.restore` brought back."""
        folder = self._experiment.folder / (trial.relative_logdir or trial.trial_id)
        if not folder.is_dir():
            return None
        try:
            earlier = stored.read(folder, trial.status)
        except UsageError:
            return None
        self._seek_objective(earlier.results)
        return earlier

    def _seek_objective(self, rows: list[dict[str, Any]]) -> None:
        if self.search.data.objective:
            return
        if found := results.objective(self._metric, self._mode, rows):
            self._recorder.set_objective(found)

    def start(self, trial: Any) -> None:
        if trial.trial_id in self._running:  # it was paused and resumed within one step
            self._end(trial, Ended(0, StopReason.PAUSE))
        record = self._recorder.trial(self._origin(trial), trial.config)
        self._records[trial.trial_id], self._running[trial.trial_id] = record, trial
        if not record.data.attempts and (earlier := self._stored(trial)):
            importer.add_results(self._recorder, record, earlier)
        asked = trial.placement_group_factory.required_resources
        held = Allocation(asked.get("CPU", 0), asked.get("GPU", 0))
        self._recorder.apply(record, Started(socket.gethostname(), held))
        record.run.set("tune_trial_id", trial.trial_id)
        for text, stream in self._early_output.pop(trial.trial_id, []):
            self._recorder.output(record, text, stream)

    def result(self, trial: Any, result: dict[str, Any]) -> None:
        record = self._records[trial.trial_id]
        attempt = record.data.attempts[-1]
        if (node := result.get("hostname", attempt["node"])) != attempt["node"]:
            self._recorder.amend_attempt(record, node=node)
            record.run.set("node", node)
        self._seek_objective([result])
        self._recorder.result(record, result, time.time())

    def checkpoint(self, trial: Any, checkpoint: Any) -> None:
        if checkpoint and checkpoint.filesystem.type_name == "local":
            record = self._records[trial.trial_id]
            self._recorder.checkpoint(record, Path(checkpoint.path), may_link=True)

    def complete(self, trial: Any) -> None:
        reason = None
        if trial.trial_id in self._stopped:
            reason = StopReason.STOP
        elif trial.trial_id in self._experiment.pruned:
            reason = StopReason.PRUNE
        self._end(trial, Ended(0, reason))

    def fail(self, trial: Any, is_retried: bool) -> None:
        if trial.trial_id not in self._records:  # its actor never came up
            self.start(trial)
        self._take_output()
        error = privacy.mask(last_error(trial), self._secrets)
        self._recorder.output(self._records[trial.trial_id], error, STDERR)
        self._end(trial, Ended(1, message=importer.last_line(error)), is_retried)

    def _end(self, trial: Any, ended: Ended, is_retried: bool = False) -> None:
        self._running.pop(trial.trial_id, None)
        workers.free_train_workers(trial.trial_id)
        if record := self._records.get(trial.trial_id):
            self._recorder.end(record, ended, is_retried)

    def update(self) -> None:
        """Tune has no callback for a pause."""
        self._take_output()
        for name, trial in list(self._running.items()):
            if trial.status in (trial.PAUSED, trial.PENDING):
                self._end(trial, Ended(0, StopReason.PAUSE))
            elif name not in self._stopped and _was_stopped(self._records[name]):
                self._stopped.add(name)
                self._experiment.stop(trial)

    def _take_output(self, seconds: float = 0) -> None:
        deadline = time.monotonic() + 10 * seconds + 1
        with contextlib.suppress(queue.Empty):
            while time.monotonic() < deadline:
                name, stream, lines = self._lines.get(timeout=seconds)
                text = privacy.mask("\n".join(lines) + "\n", self._secrets)
                if name in self._records:
                    self._recorder.output(self._records[name], text, stream)
                else:
                    self._early_output.setdefault(name, []).append((text, stream))

    def finish(self, trials: list[Any]) -> None:
        for trial in trials:
            if record := self._records.get(trial.trial_id):
                if not record.state.final:
                    self._end(trial, Ended(0, StopReason.INTERRUPT))
            elif self._origin(trial) not in self._recorder.by_origin and trial.is_finished():
                self._record_earlier(trial, trials)
        self._take_output(_QUIET_SECONDS)
        workers.stop_listening()
        self._recorder.finish()

    def _record_earlier(self, trial: Any, trials: list[Any]) -> None:
        earlier = self._stored(trial)
        if earlier and (earlier.results or earlier.error):
            earlier.config = trial.config
            longest = max(t.last_result.get(STEP, 0) for t in trials)
            ended = importer.ending_of(earlier, longest)
            importer.record(self._recorder, self._origin(trial), earlier, ended)


def _was_stopped(record: TrialRecord) -> bool:
    return not record.run.exists or record.check_lock()
