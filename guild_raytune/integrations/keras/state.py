"""What a checkpoint of `fit` holds, and how a later attempt goes on from it."""

import os
import sys
import zlib
from importlib import import_module
from pathlib import Path
from typing import Any

import keras
import numpy as np

from guild_raytune.client import connection
from guild_raytune.client.saving import script_files, script_state
from guild_raytune.client.saving.checkpointer import Checkpointer, Snapshot
from guild_raytune.client.saving.script_state import NotRestorable, ScriptState

WEIGHTS, MARKER = "keras.weights.h5", "keras.json"

# These keep track of their own output, which has no bearing on the model.
_WRITERS = {"ProgbarLogger", "CSVLogger", "TensorBoard", "BackupAndRestore", "TqdmCallback"}


def planned_epochs(callbacks: Any) -> int | None:
    epochs: int | None = (getattr(callbacks, "params", None) or {}).get("epochs")
    return epochs


def synced(model: Any) -> Any:
    """Under JAX, a callback's `model` first fetches the variables from the training loop."""
    (holder := keras.callbacks.Callback()).set_model(model)
    return holder.model


class FitState:
    def __init__(self, model: Any, callbacks: Any, batches: Any) -> None:
        self._unsynced, self._callbacks, self._batches = model, callbacks, batches
        self._rates: list[float | None] = []  # as the flags set them
        self._trainable = [each.trainable for each in model.weights]
        self._epochs_run = 0
        self._just_saved: dict[Path, int] = {}  # with the checksum of the weights then
        self._best_files: dict[int, Path] = {}  # by the position of their ModelCheckpoint

    @property
    def _model(self) -> Any:
        return synced(self._unsynced)

    def _optimizers(self) -> list[Any]:
        found = (vars(self._model)[name] for name in sorted(vars(self._model)))
        return [each for each in found if isinstance(each, keras.optimizers.Optimizer)]

    def _other_variables(self) -> list[Any]:
        """The seeds of dropout and the like, which no weights file holds."""
        weights = {id(weight) for weight in self._model.weights}
        seeds = [each for each in self._model.variables if id(each) not in weights]
        shared = import_module("keras.src.backend.common.global_state").get_global_attribute
        generator = shared("global_seed_generator")
        return [*seeds, generator.state] if generator else seeds

    def _csv_loggers(self) -> list[Any]:
        loggers = (c for c in self._callbacks.callbacks if isinstance(c, keras.callbacks.CSVLogger))
        return [each for each in loggers if os.path.isfile(each.filename)]

    def watch(self) -> ScriptState:
        model, callbacks = self._model, self._callbacks.callbacks
        if not model.built:
            raise NotRestorable("the model is not built before fit. Give it a keras.Input.")
        self._rates = [_rate_of(optimizer) for optimizer in self._optimizers()]
        layers = list(model._flatten_layers())
        parts = (*layers, *model.variables, *model.metrics, *self._optimizers(), *callbacks)
        state = ScriptState({f"part {n}": part for n, part in enumerate(parts)})
        for n, callback in enumerate(callbacks):
            if _WRITERS.isdisjoint(kind.__name__ for kind in type(callback).__mro__):
                state.watch(f"callback {n} ({type(callback).__name__})", callback)
        # A compiled step keeps the settings of its first call, whatever a callback changes later.
        if model.run_eagerly or (keras.backend.backend() == "torch" and not model.jit_compile):
            for n, layer in enumerate(layers):
                state.watch(f"layer {n}", layer, _settings_of(layer))
        adapter = self._batches.data_adapter
        state.watch("the data", adapter, ["_epoch"])  # it seeds the shuffling
        if hasattr(adapter, "py_dataset"):
            state.watch_data("the dataset", adapter.py_dataset)
        if hasattr(adapter, "_dataloader"):
            from guild_raytune.client.saving import data_loaders

            data_loaders.watch(state, [adapter._dataloader])
        return state

    def begin_epoch_end(self) -> None:
        self._just_saved = {}
        self._epochs_run += 1

    def note_saved(self, path: Any) -> None:
        if isinstance(path, str | os.PathLike) and os.path.isfile(path):
            self._just_saved[Path(path)] = self._checksum()

    def _checksum(self) -> int:
        """A later callback may change the weights that an earlier one has saved."""
        return hash(
            tuple(zlib.crc32(np.asarray(each.numpy()).tobytes()) for each in self._model.weights)
        )

    def snapshot(self, epochs: int, logs: dict[str, Any], is_final: bool) -> Snapshot:
        model, own = self._model, None
        # A model that is built within `fit` has no weights before.
        is_same = not self._trainable or self._trainable == [w.trainable for w in model.weights]
        if not (is_same or is_final):
            raise NotRestorable("a layer was frozen or unfrozen during fit")
        for n, callback in enumerate(self._callbacks.callbacks):
            is_saver = isinstance(callback, keras.callbacks.ModelCheckpoint)
            if not (is_saver and callback.save_freq == "epoch"):
                continue
            path = Path(callback._get_file_path(epochs - 1, None, logs))
            if path in self._just_saved:
                self._best_files[n] = path
                if callback.save_weights_only and self._just_saved[path] == self._checksum():
                    own = path
        files = {n: path for n, path in self._best_files.items() if path.exists()}
        position = {id(variable): n for n, variable in enumerate(model.variables)}
        optimizers = [
            ([position[id(v)] for v in each._trainable_variables], _values(each.variables))
            for each in self._optimizers()
        ]
        state = {
            "epochs": epochs,
            "epochs_run": self._epochs_run,
            "planned": planned_epochs(self._callbacks),
            "is_final": is_final,
            "logs": logs,
            "rates": self._rates,
            "optimizers": optimizers,
            "tables": [Path(each.filename).read_bytes() for each in self._csv_loggers()],
            "others": _values(self._other_variables()),
            "files": {n: path.name for n, path in files.items()},
        }
        size = sum(value.nbytes for _, values in optimizers for value in values)
        size += sum(4 * int(np.prod(weight.shape)) for weight in model.weights)

        def write(staged: Path) -> None:
            if own:
                script_files.link(own, staged / WEIGHTS)
            else:
                _saving().save_weights_only(
                    model, staged / WEIGHTS, objects_to_skip=self._optimizers()
                )

        carried = {str(n): path for n, path in files.items()}
        return Snapshot(WEIGHTS, size, write, state, is_final, carried)

    def restore(self, checkpointer: Checkpointer) -> dict[str, Any]:
        """Returns the logs of the last epoch."""
        model, state = self._model, checkpointer.load()
        planned = planned_epochs(self._callbacks)
        if planned and planned < (state["planned"] or 0):
            raise NotRestorable("the script now asks for fewer epochs")
        self._epochs_run = state["epochs_run"]
        if not state["is_final"]:
            self._skip_batches()
        skipped = self._optimizers()
        _saving().load_weights_only(model, checkpointer.resumed_from, objects_to_skip=skipped)
        self._restore_optimizers(state)
        if len(self._other_variables()) < len(state["others"]):
            import_module("keras.src.random.seed_generator").global_seed_generator()
        _assign(self._other_variables(), state["others"])
        for n, name in state["files"].items():
            self._best_files[n] = Path(self._callbacks.callbacks[n].filepath)
            if "{" in self._best_files[n].name:
                self._best_files[n] = self._best_files[n].with_name(name)
            if "{" not in str(self._best_files[n]):
                checkpointer.put_back(str(n), self._best_files[n])
        for logger, rows in zip(self._csv_loggers(), state["tables"], strict=True):
            Path(logger.filename).write_bytes(rows)  # it has just emptied its file
            logger.csv_file.seek(0, os.SEEK_END)
            logger.append_header = False
        checkpointer.restore()
        # Keras's own BackupAndRestore sets this too.
        model._initial_epoch = sys.maxsize if state["is_final"] else state["epochs"]
        return dict(state["logs"])

    def _skip_batches(self) -> None:
        """A stream of batches has no state to restore, so it is read up to where it was."""
        if self._batches.steps_per_epoch is None and hasattr(self._batches.data_adapter, "_epoch"):
            return
        for _ in range(self._epochs_run):
            with self._batches.catch_stop_iteration():
                for *_, data in self._batches:
                    if not isinstance(data, list):  # only torch's iterator has read the batches
                        for _ in range(self._batches.steps_per_execution):
                            next(data, None)

    def _restore_optimizers(self, state: dict[str, Any]) -> None:
        if not connection.current().context.has_new_flags:
            self._rates = state["rates"]  # the script may have loaded a later rate by itself
        variables = self._model.variables
        rows = zip(
            self._optimizers(), state["optimizers"], state["rates"], self._rates, strict=True
        )
        for optimizer, (trained, values), old_rate, rate in rows:
            if trained and not optimizer.built:
                optimizer.build([variables[n] for n in trained])
            _assign(optimizer.variables, values)
            if rate is not None and old_rate and rate != old_rate:  # PBT has changed the flag
                optimizer.learning_rate = optimizer.learning_rate * (rate / old_rate)


def _settings_of(layer: Any) -> list[str]:
    plain = (name for name, value in vars(layer).items() if isinstance(value, script_state.PLAIN))
    names = {*plain, *script_state.names_used_by(layer)}
    return sorted(n for n in names if not (n.startswith("_") or n.endswith("_function")))


def _saving() -> Any:
    return import_module("keras.src.saving.saving_lib")


def _rate_of(optimizer: Any) -> float | None:
    """None for a schedule. Under mixed precision, the rate is that of an inner optimizer."""
    rate: Any = getattr(getattr(optimizer, "inner_optimizer", optimizer), "_learning_rate", None)
    return float(rate.numpy()) if hasattr(rate, "assign") else None


def _values(variables: list[Any]) -> list[Any]:
    return [np.asarray(variable.numpy()) for variable in variables]


def _assign(variables: list[Any], values: list[Any]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
