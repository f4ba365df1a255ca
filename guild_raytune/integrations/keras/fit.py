"""Reports each epoch of `fit`, saves a checkpoint there, resumes from it, and stops when told.

It wraps Keras's list of callbacks and adds none to it, so `fit` gets its arguments as they are.
"""

import functools
import time
from importlib import import_module
from typing import Any

from guild_raytune.client import connection, models
from guild_raytune.client.saving import script_files
from guild_raytune.client.saving.checkpointer import Checkpointer
from guild_raytune.compat import patching
from guild_raytune.core.scalars import Rank, Source
from guild_raytune.core.statements import Says, Statement
from guild_raytune.core.values import as_scalars
from guild_raytune.integrations.keras import state

SOURCE = Source("keras", "Keras's fit", Rank.FRAMEWORK)

_current: "Reporter | None" = None


def attach(keras: Any) -> None:
    if int(keras.__version__.partition(".")[0]) < 3:
        raise ValueError(f"Keras {keras.__version__} is older than 3")
    iterator = import_module("keras.src.trainers.epoch_iterator").EpochIterator
    patching.wrap(iterator, "__init__", _make_iterator)
    for hook in ("on_train_begin", "on_train_batch_end", "on_epoch_end", "on_train_end"):
        patching.wrap(keras.callbacks.CallbackList, hook, functools.partial(_call_back, hook))
    for name in ("save", "save_weights"):
        patching.wrap(keras.Model, name, _save)
    patching.wrap(keras.Model, "load_weights", _load_weights)
    patching.wrap(keras.Model, "fit", _fit)


def _fit(fit: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
    global _current
    if _current:  # a callback fits a model of its own
        return fit(model, *args, **kwargs)
    if connection.current().should_stop():
        raise SystemExit(0)
    _current = reporter = Reporter(model, resumes_itself=bool(kwargs.get("initial_epoch")))
    try:
        with reporter.checkpointer.training():
            history = fit(model, *args, **kwargs)
        models.watch_best_file(SOURCE, reporter.best_file)
        return history
    finally:
        _current = None
        if reporter.checkpointer.resumed_from:
            model._initial_epoch = None


def _make_iterator(init: Any, iterator: Any, /, *args: Any, **kwargs: Any) -> None:
    init(iterator, *args, **kwargs)
    if _current and _current.batches is None:  # the first is that of the training data
        _current.batches = iterator


def _call_back(hook: str, theirs: Any, callbacks: Any, /, *args: Any, **kwargs: Any) -> Any:
    call = functools.partial(theirs, callbacks)
    if _current and _current.callbacks is None and hook == "on_train_begin":
        _current.callbacks = callbacks
    if _current and _current.callbacks is callbacks:
        return getattr(_current, hook)(call, *args, **kwargs)
    return call(*args, **kwargs)


def _save(save: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
    path = args[0] if args else kwargs.get("filepath")
    script_files.unshare(path)
    result = save(model, *args, **kwargs)
    if _current and _current.state and model is _current.model:
        _current.state.note_saved(path)
    return result


def _load_weights(load: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
    models.note_read(args[0] if args else kwargs.get("filepath"))  # h5py opens it unseen
    return load(model, *args, **kwargs)


class Reporter:
    def __init__(self, model: Any, resumes_itself: bool) -> None:
        self.model = model
        self.callbacks: Any = None
        self.batches: Any = None
        self.best_file = ""
        self.state: state.FitState | None = None
        self.checkpointer = Checkpointer(SOURCE, state.MARKER, resumes_itself)
        self._resumes_itself, self._next_look = resumes_itself, 0.0
        self._resumed_logs: dict[str, Any] = {}

    def on_train_begin(self, theirs: Any, /, *args: Any, **kwargs: Any) -> None:
        theirs(*args, **kwargs)
        models.begin(SOURCE, lambda: state.synced(self.model).weights, self._resumes_itself)
        if not self.checkpointer.saves:
            return
        self.state = state.FitState(self.model, self.callbacks, self.batches)
        self.checkpointer.start(self.state.watch)
        if self.checkpointer.resumed_from:
            with self.checkpointer.resuming():
                self._resumed_logs = self.state.restore(self.checkpointer)

    def on_train_batch_end(self, theirs: Any, /, *args: Any, **kwargs: Any) -> None:
        theirs(*args, **kwargs)
        if time.monotonic() > self._next_look:
            self._next_look = time.monotonic() + 0.5
            self._stop_if_told()

    def on_epoch_end(self, theirs: Any, /, epoch: int, logs: Any = None) -> None:
        if self.state:
            self.state.begin_epoch_end()
        seen, (keeper, setting) = _LastLogs(), _keeper(self.callbacks.callbacks)
        before = _best_of(keeper)
        self.callbacks.callbacks.append(seen)
        try:
            theirs(epoch, logs)
        finally:
            self.callbacks.callbacks.remove(seen)
        # If it is told to stop, the epoch may have been cut short.
        if self._stop_if_told() or not connection.is_first_rank():
            return
        metrics, checkpoint = as_scalars(seen.logs), None
        planned = state.planned_epochs(self.callbacks)
        final = bool(self.model.stop_training or epoch + 1 == planned)
        if self.state:
            snapshot = functools.partial(self.state.snapshot, epoch + 1, seen.logs, final)
            checkpoint = self.checkpointer.save(metrics, snapshot)
        models.note_step(lambda: state.synced(self.model).trainable_weights)
        kept = None if _best_of(keeper) is before else setting
        if kept and hasattr(keeper, "filepath"):
            self.best_file = keeper._get_file_path(epoch, None, seen.logs)
        counted = models.progress("epoch", epoch + 1, planned)
        connection.current().report(SOURCE, metrics, None, checkpoint, final, kept, counted)
        self._stop_if_told()

    def on_train_end(self, theirs: Any, /, logs: Any = None) -> None:
        theirs(logs or self._resumed_logs)  # a resumed `fit` may have had no epoch left

    def _stop_if_told(self) -> bool:
        if is_told := connection.current().should_stop():
            self.model.stop_training = True
        return is_told


def _keeper(callbacks: list[Any]) -> tuple[Any, Statement | None]:
    """The callback that keeps or saves the best model, and what it says of each such step."""
    kinds = import_module("keras").callbacks
    stoppers = [each for each in callbacks if isinstance(each, kinds.EarlyStopping)]
    for each in stoppers:
        if each.restore_best_weights:
            setting = f"EarlyStopping has restore_best_weights, and monitors {each.monitor}"
            return each, Statement(Says.KEPT, setting)
    for each in callbacks:
        if isinstance(each, kinds.ModelCheckpoint) and each.save_best_only:
            return each, models.saves_best(each.monitor, bool(stoppers))
    return None, None


def _best_of(keeper: Any) -> object:
    """It is another object once the callback has kept another model."""
    return getattr(keeper, "best_weights", getattr(keeper, "best", None))


class _LastLogs:
    """Callbacks add to a copy of the logs, which only a callback gets to see."""

    logs: Any = None

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.logs = logs or {}

    def __getattr__(self, _hook: str) -> Any:
        """Keras may still be calling the hooks of the last batch, on another thread."""
        return lambda *_args, **_kwargs: None
