"""The callback that reports what a LightningModule logs, saves checkpoints, and stops when told."""

import functools
import json
import os
import time
from importlib import import_module
from pathlib import Path
from typing import Any

from guild_raytune.core.events import Rank, Source
from guild_raytune.core.values import as_scalars
from guild_raytune.runner import client, optimizer_settings, random_state

SOURCE = Source("lightning", "Lightning's self.log", Rank.FRAMEWORK)
FILE = "lightning.ckpt"
CONFIGURED, _FOLDERS = "optimizers.json", "checkpoint-folders.json"


def make(package: str) -> "Reporter":
    return _class_for(package)()


@functools.cache
def _class_for(package: str) -> type:
    """Each of the two packages accepts only its own callbacks. It runs a `Checkpoint` last, when
    the user's own have updated their state."""
    base = import_module(f"{package}.callbacks").Checkpoint
    return type("GuildReporter", (Reporter, base), {"package": package})


class Reporter:
    package: str

    def __init__(self) -> None:
        self.saves = False
        self.resumed_from: Path | None = None
        self.renamed: dict[str, str] = {}
        self._configured: list[dict[str, Any]] = []
        self._reported: dict[str, Any] = {}
        self._has_stopped = False
        self._next_look = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return make, (self.package,), vars(self)  # for ddp_spawn

    def on_fit_start(self, trainer: Any, _module: Any) -> None:
        self._configured = optimizer_settings.of(trainer.optimizers)
        self._reported = dict(trainer.callback_metrics)

    def on_train_start(self, trainer: Any, _module: Any) -> None:
        if self.resumed_from:
            earlier = json.loads(self.resumed_from.with_name(CONFIGURED).read_text())
            schedulers = [config.scheduler for config in trainer.lr_scheduler_configs]
            optimizer_settings.reapply(trainer.optimizers, schedulers, earlier, self._configured)
            random_state.restore(self.resumed_from.with_name(_random_file(trainer)))
            iter(trainer.fit_loop._data_fetcher)  # it drew the epoch's seeds before that

    def resume(self, trainer: Any, checkpoint: Path) -> None:
        """An attempt logs to a new folder, in which ModelCheckpoint would forget its best."""
        self.resumed_from, path, run_dir = (
            checkpoint,
            checkpoint.with_name(_FOLDERS),
            client.current().run_dir,
        )
        folders = json.loads(path.read_text()) if path.exists() else []
        for callback, folder in zip(_model_checkpoints(trainer), folders, strict=False):
            is_this_runs = folder and run_dir and Path(folder).is_relative_to(run_dir.resolve())
            if callback.dirpath is None and is_this_runs and Path(folder).is_dir():
                callback.dirpath = folder

    def on_train_batch_end(self, trainer: Any, *_: Any, **__: Any) -> None:
        if trainer.world_size == 1 and time.monotonic() > self._next_look:
            self._next_look = time.monotonic() + 0.5
            self._stop_if_told(trainer)

    def on_validation_end(self, trainer: Any, _module: Any) -> None:
        """At the end of an epoch the report waits for the training metrics."""
        ends_epoch = trainer.is_last_batch or trainer.should_stop
        if not (trainer.sanity_checking or ends_epoch):
            self._report(trainer, saves=False)

    def on_train_epoch_end(self, trainer: Any, _module: Any) -> None:
        last_epoch = trainer.current_epoch + 1 == trainer.max_epochs
        last_step = 0 <= trainer.max_steps <= trainer.global_step
        stops_early = trainer.should_stop and trainer.fit_loop._can_stop_early
        self._report(trainer, self.saves, final=bool(last_epoch or last_step or stops_early))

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
        checkpoint = self._save(trainer, metrics) if saves and self._may_save(trainer) else None
        # Beside TensorBoard's logger we use its steps, and in a lone run leave it all to that.
        beside = any(type(each).__name__ == "TensorBoardLogger" for each in trainer.loggers)
        if trainer.is_global_zero and (client.current().in_search or not beside):
            at = max(0, trainer.global_step - 1) if beside else None
            client.current().report(SOURCE, metrics, at, checkpoint, final)
        if not final:
            self._stop_if_told(trainer)

    def _save(self, trainer: Any, metrics: dict[str, float]) -> str | None:
        trial = client.current()
        staged = trainer.strategy.broadcast(trial.staging() if trainer.is_global_zero else None)
        random_state.save(staged / _random_file(trainer))
        try:
            trainer.save_checkpoint(staged / FILE, weights_only=False)
        except Exception as error:
            if trainer.world_size > 1 or isinstance(error, OSError):
                raise
            trial.warn(f"the model cannot be saved, so its trial has no checkpoints: {error}")
            self.saves = False
            return None
        if not trainer.is_global_zero:
            return None
        (staged / CONFIGURED).write_text(json.dumps(self._configured))
        folders = [c.dirpath and os.path.realpath(c.dirpath) for c in _model_checkpoints(trainer)]
        (staged / _FOLDERS).write_text(json.dumps(folders))
        return trial.commit(SOURCE, metrics, FILE)

    def _may_save(self, trainer: Any) -> bool:
        return bool(trainer.strategy.broadcast(client.current().may_save))

    def _stop_if_told(self, trainer: Any) -> None:
        if trainer.strategy.broadcast(trainer.is_global_zero and client.current().should_stop()):
            self._has_stopped = trainer.should_stop = True
            trainer.fit_loop.min_epochs = trainer.fit_loop.epoch_loop.min_steps = 0


def _random_file(trainer: Any) -> str:
    return f"random-state-{trainer.global_rank}.pickle"


def _model_checkpoints(trainer: Any) -> list[Any]:
    return [callback for callback in trainer.checkpoint_callbacks if hasattr(callback, "dirpath")]
