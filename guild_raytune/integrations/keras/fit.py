"""Reports each epoch of `fit`, saves a checkpoint there, resumes from it, and stops when told."""

import functools
import inspect
import json
import numbers
import time
from typing import Any

from guild_raytune.compat import patching
from guild_raytune.core.events import Rank, Source
from guild_raytune.core.values import as_scalars
from guild_raytune.runner import client, random_state

SOURCE = Source("keras", "Keras's fit", Rank.FRAMEWORK)

_WEIGHTS, _STATE, _RANDOM = "keras.weights.h5", "keras.json", "random-state.pickle"
# What EarlyStopping, ModelCheckpoint and ReduceLROnPlateau have learnt.
_CALLBACK_STATE = ("best", "best_epoch", "wait", "cooldown_counter")

_fits = 0


def attach(keras: Any) -> None:
    if int(keras.__version__.partition(".")[0]) < 3:
        raise ValueError(f"Keras {keras.__version__} is older than 3")
    reporter = type("GuildReporter", (Reporter, keras.callbacks.Callback), {})
    patching.wrap(keras.Model, "fit", functools.partial(_fit, reporter))


def _fit(reporter: type, fit: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
    global _fits
    trial, call, _fits = (
        client.current(),
        inspect.signature(fit).bind(model, *args, **kwargs),
        _fits + 1,
    )
    if trial.should_stop():
        raise SystemExit(0)
    theirs = call.arguments.get("callbacks") or []
    # A checkpoint restores one `fit`, so a script that has several repeats the later ones.
    ours = reporter(list(getattr(theirs, "callbacks", theirs)), _fits == 1 and trial.may_save)
    if hasattr(theirs, "callbacks"):  # a CallbackList, which Keras takes as it is
        ours.set_model(model)
        theirs.callbacks.append(ours)
    else:
        call.arguments["callbacks"] = [*theirs, ours]
    with trial.training(SOURCE):
        return fit(*call.args, **call.kwargs)


class Reporter:
    model: Any
    params: Any

    def __init__(self, others: list[Any], saves: bool) -> None:
        super().__init__()
        self._others, self._saves = others, saves
        self._configured: float | None = None
        self._next_look = 0.0

    def on_train_begin(self, logs: Any = None) -> None:
        model, optimizer = self.model, self.model.optimizer
        if self._saves and not model.built:
            self._saves = False
            client.current().warn(
                "the model is not built before fit, so its trial has no checkpoints. Give it a "
                "keras.Input."
            )
        rate = getattr(optimizer, "_learning_rate", None)  # a variable, or else a schedule
        self._configured = (
            float(rate.numpy()) if rate is not None and hasattr(rate, "assign") else None
        )
        if self._saves and (weights := client.current().checkpoint_beside(_STATE)):
            state = json.loads(weights.with_name(_STATE).read_text())
            if optimizer and not optimizer.built:
                optimizer.build(model.trainable_variables)
            model.load_weights(weights)
            if self._configured is not None and state["rate"]:  # PBT may have changed the flag
                optimizer.learning_rate = optimizer.learning_rate * (
                    self._configured / state["rate"]
                )
            for callback, learnt in zip(self._others, state["callbacks"], strict=False):
                vars(callback).update(learnt)
            random_state.restore(weights.with_name(_RANDOM))
            model._initial_epoch = state["epochs"]  # as Keras's own BackupAndRestore does

    def on_train_end(self, logs: Any = None) -> None:
        self.model._initial_epoch = None

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if time.monotonic() > self._next_look:
            self._next_look = time.monotonic() + 0.5
            self.model.stop_training |= client.current().should_stop()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        trial, metrics = client.current(), as_scalars(logs or {})
        if trial.should_stop() or not client.is_first_rank():  # the epoch may have been cut short
            self.model.stop_training |= trial.should_stop()
            return
        final = self.model.stop_training or epoch + 1 == (self.params or {}).get("epochs")
        checkpoint = self._save(epoch + 1, metrics) if self._saves and trial.may_save else None
        trial.report(SOURCE, metrics, None, checkpoint, bool(final))
        self.model.stop_training |= trial.should_stop()

    def _save(self, epochs: int, metrics: dict[str, float]) -> str:
        trial = client.current()
        staged = trial.staging()
        self.model.save_weights(staged / _WEIGHTS)
        learnt = [
            {
                name: value if isinstance(value, int) else float(value)
                for name in _CALLBACK_STATE
                if isinstance(value := getattr(callback, name, None), numbers.Real)
            }
            for callback in self._others
        ]
        state = {"epochs": epochs, "rate": self._configured, "callbacks": learnt}
        (staged / _STATE).write_text(json.dumps(state))
        random_state.save(staged / _RANDOM)
        return trial.commit(SOURCE, metrics, _WEIGHTS)
