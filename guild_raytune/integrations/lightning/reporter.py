"""The callback that reports what a LightningModule logs, saves checkpoints, and stops when told."""

import functools
import json
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

from guild_raytune.core import checkpoints
from guild_raytune.core.events import Source
from guild_raytune.core.values import as_scalars
from guild_raytune.integrations.lightning import hyperparameters
from guild_raytune.runner import client

SOURCE = Source("lightning", "Lightning's self.log")
FILE = "lightning.ckpt"
_CONFIGURED = "optimizers.json"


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
        self._configured: list[dict[str, Any]] = []
        self._reported: dict[str, Any] = {}
        self._has_stopped = False
        self._next_look = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return make, (self.package,), vars(self)  # for ddp_spawn

    def on_fit_start(self, trainer: Any, _module: Any) -> None:
        self._configured = hyperparameters.of(trainer.optimizers)
        self._reported = dict(trainer.callback_metrics)

    def on_train_start(self, trainer: Any, _module: Any) -> None:
        if self.resumed_from:
            earlier = json.loads(self.resumed_from.with_name(_CONFIGURED).read_text())
            hyperparameters.reapply(trainer, earlier, self._configured)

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
        self._reported, metrics = logged, as_scalars(fresh)
        checkpoint = self._save(trainer, metrics) if saves else None
        # Beside TensorBoard's logger we use its steps, and in a lone run leave it all to that.
        beside = any(type(each).__name__ == "TensorBoardLogger" for each in trainer.loggers)
        if trainer.is_global_zero and (client.current().in_search or not beside):
            at = max(0, trainer.global_step - 1) if beside else None
            client.current().report(SOURCE, metrics, at, checkpoint, final)
        if not final:
            self._stop_if_told(trainer)

    def _save(self, trainer: Any, metrics: dict[str, float]) -> str | None:
        trial = client.current()
        assert trial.run_dir
        staged = checkpoints.staging(trial.run_dir) if trainer.is_global_zero else None
        try:
            trainer.save_checkpoint(trainer.strategy.broadcast(staged) / FILE, weights_only=False)
        except Exception as error:
            if trainer.world_size > 1 or isinstance(error, OSError):
                raise
            print(f"[raytune] this trial cannot save checkpoints: {error}", file=sys.stderr)
            self.saves = False
            return None
        if not staged:
            return None
        (staged / _CONFIGURED).write_text(json.dumps(self._configured))
        return checkpoints.commit(trial.run_dir, trial.step_of(metrics), FILE)

    def _stop_if_told(self, trainer: Any) -> None:
        if trainer.strategy.broadcast(trainer.is_global_zero and client.current().should_stop()):
            self._has_stopped = trainer.should_stop = True
            trainer.fit_loop.min_epochs = trainer.fit_loop.epoch_loop.min_steps = 0
