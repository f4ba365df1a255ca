"""The callback that reports what a LightningModule logs, saves checkpoints, and stops when told."""

import contextlib
import functools
import math
import time
from importlib import import_module
from typing import Any

from guild_raytune.client import connection, models
from guild_raytune.client.saving import script_files
from guild_raytune.compat import patching
from guild_raytune.core.scalars import Counters, Rank, Source
from guild_raytune.core.statements import Says
from guild_raytune.core.values import as_scalars
from guild_raytune.integrations.lightning import best_model
from guild_raytune.integrations.lightning.state import FitState

SOURCE = Source("lightning", "Lightning's self.log", Rank.FRAMEWORK)


def make(package: str) -> "Reporter":
    return _class_for(package)()


@functools.cache
def _class_for(package: str) -> type:
    """Each of the two packages accepts only its own callbacks.

    No hook of a callback comes late enough to save or restore all: a scheduler that watches a
    metric steps after `on_train_epoch_end`. So the loop is wrapped, in spawned processes too.
    """
    loop = import_module(f"{package}.loops.fit_loop")._FitLoop
    loader = import_module(f"{package}.trainer.connectors.checkpoint_connector")
    for owner, name, method in (
        (loop, "run", "run_loop"),
        (loop, "on_run_start", "start_loop"),
        (loop, "on_advance_end", "end_epoch"),
        (loader._CheckpointConnector, "resume_start", "read_checkpoint"),
        (loader._CheckpointConnector, "_restore_modules_and_callbacks", "load"),
        (loader._CheckpointConnector, "restore_training_state", "load"),
    ):
        patching.wrap(owner, name, functools.partial(_pass_to_reporter, method))
    patching.wrap(import_module(package).Trainer, "save_checkpoint", _save_checkpoint)
    base = import_module(f"{package}.callbacks").Callback
    return type("GuildReporter", (Reporter, base), {"package": package})


def _pass_to_reporter(method: str, theirs: Any, part: Any, /, *args: Any, **kwargs: Any) -> Any:
    call = functools.partial(theirs, part, *args, **kwargs)
    for callback in part.trainer.callbacks:
        if isinstance(callback, Reporter):
            return getattr(callback, method)(part.trainer, call)
    return call()


def _save_checkpoint(save: Any, trainer: Any, /, *args: Any, **kwargs: Any) -> Any:
    if trainer.is_global_zero:
        script_files.unshare(args[0] if args else kwargs.get("filepath"))
    return save(trainer, *args, **kwargs)


class Reporter:
    package: str

    def __init__(self) -> None:
        self.state: FitState | None = None  # if this `fit` is saved
        self.renamed: dict[str, str] = {}
        self._reported: dict[str, Any] = {}
        self.resumes_itself = self.is_on_other_data = self._has_started = self._has_stopped = False
        self._best = best_model.Watch()
        self._next_look = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return make, (self.package,), vars(self)  # for ddp_spawn

    @property
    def _resumed(self) -> FitState | None:
        return self.state if self.state and self.state.checkpointer.resumed_from else None

    def load(self, _trainer: Any, theirs: Any) -> None:
        state = self._resumed
        with state.checkpointer.resuming() if state else contextlib.nullcontext():
            theirs()

    def read_checkpoint(self, trainer: Any, theirs: Any) -> None:
        theirs()
        if state := self._resumed:
            state.complete(trainer, trainer._checkpoint_connector._loaded_checkpoint)

    def on_fit_start(self, trainer: Any, _module: Any) -> None:
        if self.state:
            self.state.note_settings(trainer)

    def run_loop(self, trainer: Any, theirs: Any) -> None:
        theirs()
        if self._resumed and not self._has_started:  # with no epoch left, Lightning calls no hook
            trainer.fit_loop.on_run_start()
            trainer.fit_loop.on_run_end()

    def start_loop(self, trainer: Any, theirs: Any) -> None:
        theirs()
        self._has_started = True
        models.begin(SOURCE, trainer.lightning_module.parameters, self.resumes_itself)
        if self.state:
            self.state.checkpointer.start(functools.partial(self.state.watch, trainer, self))
        if state := self._resumed:
            with state.checkpointer.resuming():
                state.restore(trainer)
        self._reported = dict(trainer.callback_metrics)
        self._best.start(trainer)

    def on_train_batch_start(self, trainer: Any, *_: Any, **__: Any) -> None:
        """ModelCheckpoint comes after the report of a validation within an epoch."""
        if (kept := self._best.newly_kept()) and trainer.is_global_zero and not self._has_stopped:
            connection.current().state(SOURCE, kept.says, kept.evidence)
            self._best.save(SOURCE)

    def on_train_batch_end(self, trainer: Any, *_: Any, **__: Any) -> None:
        if trainer.world_size == 1 and time.monotonic() > self._next_look:
            self._next_look = time.monotonic() + 0.5
            self._stop_if_told(trainer)

    def on_validation_end(self, trainer: Any, _module: Any) -> None:
        """At the end of an epoch the report waits for the training metrics."""
        ends_epoch = trainer.is_last_batch or trainer.should_stop
        if trainer.state.fn == "validate":
            if trainer.is_global_zero:
                evidence, metrics = "it validates after training", trainer.callback_metrics
                says = Says.TESTED if self.is_on_other_data else Says.CLOSING
                connection.current().state(SOURCE, says, evidence, as_scalars(metrics))
        elif not (trainer.sanity_checking or ends_epoch):
            self._report(trainer, saves=False)

    def end_epoch(self, trainer: Any, theirs: Any) -> None:
        theirs()
        last_epoch = trainer.current_epoch == trainer.max_epochs
        last_step = 0 <= trainer.max_steps <= trainer.global_step
        stops_early = trainer.should_stop and trainer.fit_loop._can_stop_early
        self._report(trainer, saves=True, final=bool(last_epoch or last_step or stops_early))

    def on_test_start(self, trainer: Any, _module: Any) -> None:
        self._reported = dict(trainer.callback_metrics)

    def on_test_end(self, trainer: Any, _module: Any) -> None:
        self._report(trainer, saves=False, final=True)

    def _report(self, trainer: Any, saves: bool, final: bool = False) -> None:
        if self._has_stopped:
            return
        # Lightning keeps a metric until it is logged again, as a new tensor.
        logged = dict(trainer.callback_metrics)
        fresh = {n: value for n, value in logged.items() if self._reported.get(n) is not value}
        self._reported = logged
        metrics = as_scalars({self.renamed.get(name, name): v for name, v in fresh.items()})
        checkpoint = self.state.save(trainer, metrics, final) if saves and self.state else None
        # Beside TensorBoard's logger we use its steps, and in a lone run leave it all to that.
        beside = any(type(each).__name__ == "TensorBoardLogger" for each in trainer.loggers)
        parameters = trainer.lightning_module.parameters
        models.note_step(lambda: (each for each in parameters() if each.requires_grad))
        if trainer.is_global_zero and (connection.current().in_search or not beside):
            at = max(0, trainer.global_step - 1) if beside else None
            kept = self._best.newly_kept() if saves else None
            connection.current().report(
                SOURCE, metrics, at, checkpoint, final, kept, _progress(trainer, saves)
            )
        if not final:
            self._stop_if_told(trainer)

    def _stop_if_told(self, trainer: Any) -> None:
        is_told = trainer.is_global_zero and connection.current().should_stop()
        if trainer.strategy.broadcast(is_told):
            self._has_stopped = trainer.should_stop = True
            trainer.fit_loop.min_epochs = trainer.fit_loop.epoch_loop.min_steps = 0


def _progress(trainer: Any, ends_epoch: bool) -> Counters:
    """In epochs, unless it is told to train for a number of updates."""
    batches = trainer.num_training_batches
    if trainer.max_steps > 0 or not 0 < batches < math.inf:
        return models.progress("step", trainer.global_step, trainer.max_steps)
    done = (
        0 if ends_epoch else trainer.fit_loop.epoch_loop.batch_progress.current.processed / batches
    )
    return models.progress("epoch", trainer.current_epoch + done, trainer.max_epochs)
