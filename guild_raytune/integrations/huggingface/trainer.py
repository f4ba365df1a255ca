"""Reports what a Trainer logs, saves its checkpoints, resumes from them, and stops when told."""

import copy
import inspect
import json
import time
from typing import Any

from guild_raytune.compat import patching
from guild_raytune.core.events import Rank, Source
from guild_raytune.core.values import as_scalars
from guild_raytune.runner import client, optimizer_settings

SOURCE = Source("huggingface", "the Hugging Face Trainer", Rank.FRAMEWORK)

_SETTINGS = "huggingface.json"  # beside the checkpoint
_SAVING_SHARE = 0.1  # of the time, beyond which checkpoints that take seconds are left out


def attach(module: Any) -> None:
    reporter, kind = Reporter(), module.Trainer
    wrappers: dict[str, Any] = {
        "train": reporter.train,
        "log": reporter.log,
        "_maybe_log_save_evaluate": reporter.after_step,
        "_load_optimizer_and_scheduler": reporter.load_optimizer,
    }
    for name in (*wrappers, "_save_checkpoint"):
        getattr(kind, name)  # all of them or none
    patching.wrap(module.CallbackHandler, "on_train_begin", reporter.begin)
    for name, wrapper in wrappers.items():
        patching.wrap(kind, name, wrapper)


class Reporter:
    def __init__(self) -> None:
        self._trainings = 0
        self._saves = False
        self._configured: list[dict[str, Any]] = []  # the optimizer, as the flags made it
        self._saved: list[dict[str, Any]] = []  # the same, in the checkpoint that is resumed
        self._pending: dict[str, float] | None = None  # logged within the current step
        self._reported: tuple[tuple[int, ...], set[str]] = (), set()  # the names at the last step
        self._next_save = self._next_look = 0.0

    def train(self, train: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
        trial, call = client.current(), inspect.signature(train).bind(trainer, *args, **kwargs)
        if trial.should_stop():
            raise SystemExit(0)
        # A checkpoint restores one training, so a script that has several repeats the later ones.
        self._trainings += 1
        self._saves = self._trainings == 1 and trial.may_save
        self._configured, self._saved = [], []
        if self._saves and (checkpoint := trial.checkpoint_beside(_SETTINGS)):
            settings = json.loads(checkpoint.with_name(_SETTINGS).read_text())
            self._saved = settings["optimizer"]
            self._reported = (id(trainer), 1, settings["step"]), set(settings["reported"])
            call.arguments["resume_from_checkpoint"] = str(checkpoint)
        with trial.training(SOURCE):
            return train(*call.args, **call.kwargs)

    def begin(self, theirs: Any, handler: Any, *args: Any, **kwargs: Any) -> Any:
        self._configured = self._configured or optimizer_settings.of([handler.optimizer])
        return theirs(handler, *args, **kwargs)

    def load_optimizer(self, load: Any, trainer: Any, *args: Any, **kwargs: Any) -> None:
        """A checkpoint holds the old learning rate, and PBT may have changed the flag."""
        self._configured = optimizer_settings.of([trainer.optimizer])
        load(trainer, *args, **kwargs)
        if earlier := self._saved:
            schedulers = [getattr(trainer.lr_scheduler, "scheduler", trainer.lr_scheduler)]
            optimizer_settings.reapply([trainer.optimizer], schedulers, earlier, self._configured)

    def log(self, log: Any, trainer: Any, logs: Any, *args: Any, **kwargs: Any) -> Any:
        metrics = {name: value for name, value in as_scalars(logs).items() if name != "epoch"}
        if self._pending is None:
            self._report(trainer, metrics, None, final=True)
        else:
            self._pending |= metrics
        return log(trainer, logs, *args, **kwargs)

    def after_step(self, theirs: Any, trainer: Any, *args: Any, **kwargs: Any) -> None:
        """The Trainer logs, evaluates and saves here. That makes one report, with a checkpoint."""
        control, state = trainer.control, trainer.state
        is_save_point = control.should_evaluate or control.should_save
        self._pending = {}
        try:
            theirs(trainer, *args, **kwargs)
        finally:
            metrics, self._pending = self._pending, None
        final = state.global_step >= state.max_steps or trainer.control.should_training_stop
        saves = self._saves and is_save_point and client.current().may_save
        if metrics or saves:
            self._report(trainer, metrics, self._save(trainer, metrics) if saves else None, final)
        is_due = trainer.args.world_size == 1 and time.monotonic() > self._next_look
        if (metrics or is_due) and not final:
            self._next_look = time.monotonic() + 0.5
            if _from_first_rank(trainer, client.current().should_stop()):
                trainer.control.should_training_stop = True

    def _report(
        self, trainer: Any, metrics: dict[str, float], checkpoint: str | None, final: bool
    ) -> None:
        """A name counts once at each step, so an `evaluate` after training adds no step."""
        step = id(trainer), self._trainings, trainer.state.global_step
        known = self._reported[1] if self._reported[0] == step else set()
        fresh = {name: value for name, value in metrics.items() if name not in known}
        self._reported = step, known | set(fresh)
        if trainer.is_world_process_zero() and (fresh or checkpoint):
            client.current().report(SOURCE, fresh, step[-1], checkpoint, final)

    def _save(self, trainer: Any, metrics: dict[str, float]) -> str | None:
        trial, began, args = client.current(), time.monotonic(), trainer.args
        if _from_first_rank(trainer, began < self._next_save):
            return None
        staged = trial.staging()
        trainer.args = ours = copy.copy(args)
        ours.output_dir, ours.save_strategy = str(staged), type(args.save_strategy)("no")
        ours.push_to_hub = ours.save_only_model = False
        try:
            trainer._save_checkpoint(trainer.model_wrapped, None)
        finally:
            trainer.args = args
        trainer.accelerator.wait_for_everyone()
        took = time.monotonic() - began
        self._next_save = began + took / _SAVING_SHARE if took > 1 else 0
        if not trainer.is_world_process_zero():
            return None
        step = trainer.state.global_step
        settings = {"optimizer": self._configured, "step": step, "reported": list(metrics)}
        (staged / _SETTINGS).write_text(json.dumps(settings))
        return trial.commit(SOURCE, metrics, f"checkpoint-{step}")


def _from_first_rank(trainer: Any, value: bool) -> bool:
    if trainer.args.world_size == 1:
        return value
    from accelerate.utils import broadcast_object_list

    return bool(broadcast_object_list([value])[0])
