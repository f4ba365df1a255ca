"""Reports what a Trainer logs, saves its checkpoints, resumes from them, and stops when told."""

import contextlib
import inspect
import time
from pathlib import Path
from typing import Any

from guild_raytune.client import connection, models
from guild_raytune.client.saving import optimizer_settings, script_files
from guild_raytune.client.saving.checkpointer import Checkpointer
from guild_raytune.compat import patching
from guild_raytune.core.scalars import Rank, Source
from guild_raytune.core.statements import Says, Statement
from guild_raytune.core.values import as_scalars
from guild_raytune.integrations.huggingface.state import MARKER, TrainingState, from_first_rank

SOURCE = Source("huggingface", "the Hugging Face Trainer", Rank.FRAMEWORK)

_AFTER_STEP = "_maybe_log_save_evaluate"
_SAVING_SHARE = 0.1  # of the time, beyond which checkpoints that take seconds are left out


def attach(module: Any) -> None:
    reporter, kind = Reporter(module.Trainer), module.Trainer
    wrappers: dict[str, Any] = {
        "train": reporter.train,
        "log": reporter.log,
        "evaluate": reporter.evaluate,
        _AFTER_STEP: reporter.after_step,
        "_save_checkpoint": reporter.save_checkpoint,
        "_save": reporter.save_weights,
        "_load_from_checkpoint": reporter.load,
        "_load_optimizer_and_scheduler": reporter.load_optimizer,
        "_load_rng_state": reporter.load_random_state,
    }
    for name in wrappers:
        getattr(kind, name)  # all of them or none
    since_version_5 = {
        "_init_training_state": reporter.find_first_epoch,
        "_finalize_training": reporter.finalize,
    }
    wrappers |= {name: each for name, each in since_version_5.items() if hasattr(kind, name)}
    patching.wrap(module.CallbackHandler, "on_train_begin", reporter.begin)
    patching.wrap(module.CallbackHandler, "on_epoch_end", reporter.end_epoch)
    for name, wrapper in wrappers.items():
        patching.wrap(kind, name, wrapper)


class Reporter:
    def __init__(self, base: type) -> None:
        self._wrapped = {base}
        self._trainings = 0
        self._state: TrainingState | None = None  # of the training that is saved, while it runs
        self._pending: dict[str, float] | None = None  # logged within the current step
        self._deferred: dict[str, float] | None = None  # at the last step of an epoch
        self._reported: tuple[tuple[int, ...], set[str]] = (), set()  # the names at the last step
        self._next_save = self._next_look = 0.0
        self._epoch_has_ended = self._was_cut_short = self._resumes_itself = False
        self._is_training = False
        self._after_training: Says | None = None  # what the evaluation that now runs says
        self._validation_data: list[Any] = []  # of the trainings so far
        self._has_objective = False

    def _state_of(self, trainer: Any) -> TrainingState | None:
        return self._state if self._state and self._state.trainer is trainer else None

    def _resumed(self, trainer: Any) -> TrainingState | None:
        state = self._state_of(trainer)
        return state if state and state.saved else None

    def train(self, train: Any, trainer: Any, /, *args: Any, **kwargs: Any) -> Any:
        if connection.current().should_stop():
            raise SystemExit(0)
        self._trainings += 1
        self._wrap_override(type(trainer))
        call = inspect.signature(train).bind(trainer, *args, **kwargs)
        self._resumes_itself = bool(call.arguments.get("resume_from_checkpoint"))
        checkpointer = Checkpointer(SOURCE, MARKER, self._resumes_itself)
        self._state = state = TrainingState(trainer, checkpointer) if checkpointer.saves else None
        self._is_training, self._validation_data = True, _parts(trainer.eval_dataset)
        try:
            if state and checkpointer.resumed_from:
                with checkpointer.resuming():
                    state.prepare_to_resume()
                step = id(trainer), self._trainings, state.saved["step"]
                self._reported = step, set(state.saved["reported"])
                call.arguments["resume_from_checkpoint"] = str(checkpointer.resumed_from)
            with checkpointer.training():
                output = train(*call.args, **call.kwargs)
            self._report_deferred(trainer)
            return output
        finally:
            if state:
                state.switch_back_on()
            self._state = self._deferred = None
            self._is_training = False

    def evaluate(self, evaluate: Any, trainer: Any, /, *args: Any, **kwargs: Any) -> Any:
        """After a training with a curve, it gives the value of the model that the script has.
        But on other data than that curve's, it is a test."""
        has_curve = self._has_objective or connection.current().context.steps
        if self._is_training or self._after_training or not (self._trainings and has_curve):
            return evaluate(trainer, *args, **kwargs)
        data = args[0] if args else kwargs.get("eval_dataset")
        parts = _parts(trainer.eval_dataset if data is None or isinstance(data, str) else data)
        is_test = self._validation_data and not _are_among(parts, self._validation_data)
        self._after_training = Says.TESTED if is_test else Says.CLOSING
        try:
            return evaluate(trainer, *args, **kwargs)
        finally:
            self._after_training = None

    def _wrap_override(self, kind: type) -> None:
        """A subclass may log, evaluate and save in its own way, without calling the base."""
        owner = next(each for each in kind.__mro__ if _AFTER_STEP in vars(each))
        if owner not in self._wrapped:
            self._wrapped.add(owner)
            patching.wrap(owner, _AFTER_STEP, self.after_step)

    def begin(self, theirs: Any, handler: Any, /, *args: Any, **kwargs: Any) -> Any:
        control, state = theirs(handler, *args, **kwargs), self._state
        models.begin(SOURCE, handler.model.parameters, self._resumes_itself)
        self._has_objective = False
        if state and state.trainer.callback_handler is handler:
            state.checkpointer.start(state.watch)
            if state.saved:
                with state.checkpointer.resuming():
                    state.restore()
        return control

    def end_epoch(self, theirs: Any, handler: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._epoch_has_ended = True
        modules = (getattr(each.on_epoch_end, "__module__", "") for each in handler.callbacks)
        if self._state and not all(str(name).startswith("transformers.") for name in modules):
            self._state.own_checkpoint = None  # the script's callback may change the weights
        return theirs(handler, *args, **kwargs)

    def load(self, load: Any, trainer: Any, /, *args: Any, **kwargs: Any) -> Any:
        state = self._resumed(trainer)
        with state.checkpointer.resuming() if state else contextlib.nullcontext():
            return load(trainer, *args, **kwargs)

    def load_optimizer(self, load: Any, trainer: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A checkpoint holds the old learning rate, and PBT may have changed the flag."""
        if state := self._state_of(trainer):
            state.configured = optimizer_settings.of([trainer.optimizer])
        return self.load(load, trainer, *args, **kwargs)

    def load_random_state(self, load: Any, trainer: Any, /, *args: Any, **kwargs: Any) -> None:
        state = self._resumed(trainer)
        if state and state.saved["ends_epoch"]:  # restored already, before `on_epoch_begin` drew
            return
        self.load(load, trainer, *args, **kwargs)
        if state:  # `on_epoch_begin` has been called a second time for this epoch
            with state.checkpointer.resuming():
                state.checkpointer.restore()

    def find_first_epoch(self, theirs: Any, trainer: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Gives the epochs and the batches to skip. A training that had ended has none left."""
        skipped, state = self.load(theirs, trainer, *args, **kwargs), self._resumed(trainer)
        if state and state.saved["is_final"]:
            return trainer.state.num_train_epochs, 0
        return skipped

    def finalize(self, theirs: Any, trainer: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The summary counts the steps of earlier attempts, so it must count their time."""
        call = inspect.signature(theirs).bind(trainer, *args, **kwargs)
        if (state := self._resumed(trainer)) and "start_time" in call.arguments:
            call.arguments["start_time"] -= state.saved["seconds"]
        return theirs(*call.args, **call.kwargs)

    def save_checkpoint(self, save: Any, trainer: Any, /, *args: Any, **kwargs: Any) -> Any:
        state, step = self._state_of(trainer), trainer.state.global_step
        if state and state.is_writing:
            return save(trainer, *args, **kwargs)
        folder = Path(trainer.args.output_dir, f"checkpoint-{step}")
        if trainer.is_world_process_zero():
            script_files.unshare(folder)
        result = save(trainer, *args, **kwargs)
        if state and trainer.hp_search_backend is None:
            state.own_checkpoint = step, folder
        return result

    def save_weights(self, save: Any, trainer: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return save(trainer, *args, **kwargs)
        except (RuntimeError, ValueError):
            state = self._state_of(trainer)
            if not (state and state.is_writing):
                raise
        call = inspect.signature(save).bind(trainer, *args, **kwargs)
        call.arguments["state_dict"] = state.untied_weights()
        return save(*call.args, **call.kwargs)

    def log(self, log: Any, trainer: Any, /, logs: Any, *args: Any, **kwargs: Any) -> Any:
        metrics = {name: value for name, value in as_scalars(logs).items() if name != "epoch"}
        if self._after_training:
            if trainer.is_world_process_zero():
                evidence = "it evaluates after training"
                connection.current().state(SOURCE, self._after_training, evidence, metrics)
        elif self._pending is not None:
            self._pending |= metrics
        elif self._deferred is not None:
            self._deferred = metrics | self._deferred
        else:
            self._report(trainer, metrics, None, final=True)
        return log(trainer, logs, *args, **kwargs)

    def after_step(self, theirs: Any, trainer: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The Trainer logs, evaluates and saves here. That makes one report, with a checkpoint."""
        if self._pending is not None:  # a subclass calls its base
            return theirs(trainer, *args, **kwargs)
        state, control = self._state_of(trainer), trainer.control
        ends_epoch, self._epoch_has_ended = self._epoch_has_ended, False
        if not ends_epoch:  # a subclass's loop may not tell the callbacks of that
            self._report_deferred(trainer)
        is_save_point = control.should_evaluate or control.should_save or self._deferred is not None
        if state:
            state.switch_back_on()
            if control.should_evaluate:  # that may change the rate
                state.own_checkpoint = None
        self._pending = {}
        try:
            result = theirs(trainer, *args, **kwargs)
        finally:
            metrics, self._pending = self._pending | (self._deferred or {}), None
            self._deferred = None
        progress, stops = trainer.state, trainer.control.should_training_stop
        final = progress.global_step >= progress.max_steps or stops
        checkpoint = None
        if state and not ends_epoch and is_save_point and (stops or progress.epoch % 1 == 0):
            # A resumed Trainer would skip the end of this epoch, so the checkpoint waits for it.
            self._deferred = metrics
            return result
        if state and self._is_due(state, is_save_point, ends_epoch):
            checkpoint = self._save(state, metrics, final, ends_epoch)
        if metrics or checkpoint:
            self._report(trainer, metrics, checkpoint, final)
        is_time_to_look = trainer.args.world_size == 1 and time.monotonic() > self._next_look
        if (metrics or is_time_to_look) and not final:
            self._next_look = time.monotonic() + 0.5
            if from_first_rank(trainer, connection.current().should_stop()):
                self._was_cut_short = trainer.control.should_training_stop = True
        return result

    def _report_deferred(self, trainer: Any) -> None:
        metrics, self._deferred = self._deferred, None
        if metrics and trainer.is_world_process_zero():
            connection.current().report(SOURCE, metrics)

    def _is_due(self, state: TrainingState, is_save_point: bool, ends_epoch: bool) -> bool:
        # A training that we cut short has not ended, and must not be resumed as if it had.
        if self._was_cut_short or not (is_save_point or ends_epoch):
            return False
        if not from_first_rank(state.trainer, state.has_random_data):
            return is_save_point
        # Within an epoch, the loader has already drawn the numbers of batches that it read ahead.
        return ends_epoch

    def _report(
        self, trainer: Any, metrics: dict[str, float], checkpoint: str | None, final: bool
    ) -> None:
        """A name counts once at each step, so an `evaluate` after training adds no step."""
        known = self._known(trainer)
        fresh = {name: value for name, value in metrics.items() if name not in known}
        self._reported = self._step(trainer), known | set(fresh)
        trial, step = connection.current(), trainer.state.global_step
        self._has_objective |= trial.objective_in(metrics) is not None
        if trainer.is_world_process_zero() and (fresh or checkpoint):
            parameters = trainer.model.parameters
            models.note_step(lambda: (each for each in parameters() if each.requires_grad))
            kept = _kept(trainer) if self._is_training else None
            counted = models.progress("step", step, trainer.state.max_steps)
            trial.report(SOURCE, fresh, step, checkpoint, final, kept, counted)

    def _step(self, trainer: Any) -> tuple[int, ...]:
        return id(trainer), self._trainings, trainer.state.global_step

    def _known(self, trainer: Any) -> set[str]:
        return self._reported[1] if self._reported[0] == self._step(trainer) else set()

    def _save(
        self, state: TrainingState, metrics: dict[str, float], final: bool, ends_epoch: bool
    ) -> str | None:
        trainer, began = state.trainer, time.monotonic()
        is_needed = final or bool(_kept(trainer)) or connection.current().is_new_best(metrics)
        if from_first_rank(trainer, began < self._next_save and not is_needed):
            return None
        reported = sorted(self._known(trainer).union(metrics))
        checkpoint = state.save(metrics, reported, final, ends_epoch)
        took = time.monotonic() - began
        self._next_save = began + took / _SAVING_SHARE if took > 1 else 0
        return checkpoint


def _kept(trainer: Any) -> Statement | None:
    """Whether the Trainer will end with the model of this step, unless a better comes."""
    best, args = trainer.state.best_model_checkpoint, trainer.args
    is_this_step = best and Path(best).name == f"checkpoint-{trainer.state.global_step}"
    if args.load_best_model_at_end and is_this_step:
        setting = f"the Trainer has load_best_model_at_end, by {args.metric_for_best_model}"
        return Statement(Says.KEPT, setting)
    return None


def _parts(data: Any) -> list[Any]:
    if isinstance(data, dict):
        return list(data.values())
    return [] if data is None else [data]


def _are_among(parts: list[Any], known: list[Any]) -> bool:
    """A dataset of the `datasets` library may be another object with the same content."""

    def identity(data: Any) -> object:
        return getattr(data, "_fingerprint", None) or id(data)

    return set(map(identity, parts)) <= set(map(identity, known))
