"""What a checkpoint of `fit` holds, and how a later attempt goes on from it."""

import functools
import os
from pathlib import Path
from typing import Any

import torch

from guild_raytune.client import connection
from guild_raytune.client.saving import data_loaders, optimizer_settings, script_files, torch_state
from guild_raytune.client.saving.checkpointer import (
    RESUME,
    Checkpointer,
    Snapshot,
    refuse_other_length,
)
from guild_raytune.client.saving.script_state import PLAIN, NotRestorable, ScriptState

FILE, MARKER = "lightning.ckpt", "optimizers.json"

_REST = f"{RESUME}/rest.ckpt"  # the entries that FILE lacks, or has from earlier in the epoch
_PATHS = ("best_model_path", "kth_best_model_path", "last_model_path")
_METRICS = ("_callback_metrics", "_logged_metrics", "_progress_bar_metrics")
_MODULES_OWN = ("_trainer", "_current_fx_name", "_metric_attributes", "_hparams_initial")
_FINDERS = {"LearningRateFinder", "BatchSizeFinder"}
_PACKAGES = ("lightning", "pytorch_lightning")


class FitState:
    def __init__(self, checkpointer: Checkpointer) -> None:
        self.checkpointer = checkpointer
        self._configured: list[dict[str, Any]] = []  # the optimizers, as the flags made them
        self._schedules: list[dict[str, Any]] = []
        self._saved: dict[str, Any] = {}

    def note_settings(self, trainer: Any) -> None:
        """Before a checkpoint replaces them."""
        self._configured = optimizer_settings.of(trainer.optimizers)
        self._schedules = optimizer_settings.of_schedules(_schedulers(trainer))

    def watch(self, trainer: Any, reporter: Any) -> ScriptState:
        module, loaders = trainer.lightning_module, trainer.fit_loop._combined_loader.flattened
        schedulers = _schedulers(trainer)
        parts = (trainer, trainer.strategy, *trainer.optimizers, *trainer.loggers)
        known = {f"part {n}": part for n, part in enumerate(parts)}
        known |= {f"scheduler {n}": scheduler for n, scheduler in enumerate(schedulers)}
        known |= {f"callback {n}": callback for n, callback in enumerate(trainer.callbacks)}
        data = getattr(trainer.datamodule, "__dict__", {}).items()
        known |= {f"data {name}": value for name, value in data if data_loaders.is_data(value)}
        state = ScriptState(known | torch_state.parts_of(module))
        settings = [name for name, value in vars(trainer).items() if isinstance(value, PLAIN)]
        state.watch("the Trainer", trainer, [n for n in settings if not n.startswith("_")])
        if trainer.reload_dataloaders_every_n_epochs > 1:
            raise NotRestorable("its data would be reloaded at other epochs")
        if finders := _FINDERS & {k.__name__ for c in trainer.callbacks for k in type(c).__mro__}:
            raise NotRestorable(f"its {min(finders)} would run again, on the trained model")
        for n, callback in enumerate(trainer.callbacks):
            if callback is not reporter and _may_lose_state(callback):
                state.watch(f"callback {n} ({type(callback).__name__})", callback)
        torch_state.watch_model(state, module, _MODULES_OWN)
        data_loaders.watch(state, loaders)
        if trainer.datamodule is not None:
            state.watch_data("the data module", trainer.datamodule)
        return state

    def save(self, trainer: Any, metrics: dict[str, float], is_final: bool) -> str | None:
        snapshot = functools.partial(self._snapshot, trainer, is_final)
        all_ranks = functools.partial(trainer.strategy.reduce_boolean_decision, all=True)
        return self.checkpointer.save(metrics, snapshot, trainer.global_rank, all_ranks)

    def _snapshot(self, trainer: Any, is_final: bool) -> Snapshot:
        module, files, folders = trainer.lightning_module, {}, []
        for n, callback in enumerate(_model_checkpoints(trainer)):
            folders.append(str(callback.dirpath))
            for path in map(Path, filter(None, _files_of(callback))):
                if path.exists() and path.is_relative_to(callback.dirpath):
                    files[f"{n}/{path.relative_to(callback.dirpath)}"] = path
        state = {
            "optimizers": self._configured,
            "schedules": self._schedules,
            "batches": trainer.num_training_batches,
            "ranks": trainer.world_size,
            "trainable": torch_state.trainable(module),
            "should_stop": trainer.should_stop,
            "metrics": {name: dict(getattr(trainer._logger_connector, name)) for name in _METRICS},
            "folders": folders,
            "files": list(files),
        }
        return Snapshot(
            FILE,
            torch_state.size_of(module.parameters(), trainer.optimizers),
            functools.partial(_write, trainer),
            state,
            is_final,
            files,
        )

    def reuse_folders(self, trainer: Any) -> None:
        """An attempt logs to a new folder, but ModelCheckpoint can go on in its old one."""
        run_dir, folders = connection.current().run_dir, self.checkpointer.load()["folders"]
        for callback, folder in zip(_model_checkpoints(trainer), folders, strict=False):
            is_this_runs = run_dir and Path(folder).resolve().is_relative_to(run_dir.resolve())
            if callback.dirpath is None and is_this_runs and Path(folder).is_dir():
                callback.dirpath = folder

    def complete(self, trainer: Any, loaded: dict[str, Any]) -> None:
        """Makes what Lightning has read from FILE into a whole checkpoint for this run."""
        assert self.checkpointer.resumed_from
        self._saved = self.checkpointer.load(trainer.global_rank)
        if _saves_one_file(trainer):
            path = self.checkpointer.resumed_from.parent / _REST
            rest = torch.load(path, map_location="cpu", weights_only=False)
            for n, groups in enumerate(rest.pop("param_groups", ())):
                loaded["optimizer_states"][n]["param_groups"] = groups
            loaded.update(rest)
        states, callbacks = loaded.get("callbacks", {}), _model_checkpoints(trainer)
        for callback, folder in zip(callbacks, self._saved["folders"], strict=True):
            if callback.state_key in states:
                _move(states[callback.state_key], folder, callback.dirpath)
        for callback in trainer.early_stopping_callbacks:  # PBT may have changed the flag
            states.get(callback.state_key, {})["patience"] = callback.patience
        if trainer.is_global_zero:
            for name in self._saved["files"]:
                n, _, path = name.partition("/")
                self.checkpointer.put_back(name, Path(callbacks[int(n)].dirpath, path))

    def restore(self, trainer: Any) -> None:
        saved, loop = self._saved, trainer.fit_loop
        schedulers = _schedulers(trainer)
        earlier = saved["optimizers"]
        if trainer.world_size == saved["ranks"] and any(
            config.interval == "step" for config in trainer.lr_scheduler_configs
        ):
            refuse_other_length(saved["batches"], trainer.num_training_batches)
        optimizer_settings.reapply(trainer.optimizers, schedulers, earlier, self._configured)
        optimizer_settings.reapply_schedules(schedulers, saved["schedules"], self._schedules)
        torch_state.set_trainable(trainer.lightning_module, saved["trainable"])
        for name, metrics in saved["metrics"].items():
            getattr(trainer._logger_connector, name).update(metrics)
        trainer.should_stop = saved["should_stop"]
        # The checkpoint lies between two epochs, so the next starts as in an unbroken run.
        for each in (loop, loop.epoch_loop, loop.epoch_loop.val_loop):
            each.on_iteration_done()
        validation = loop.epoch_loop.val_loop._combined_loader
        for loader in filter(data_loaders.keeps_workers, getattr(validation, "flattened", ())):
            iter(loader)  # starting its workers draws a seed, which an unbroken run has behind it
        self.checkpointer.restore()


def _write(trainer: Any, staged: Path) -> None:
    """`Trainer.save_checkpoint` would leave other ranks waiting for one that cannot write."""
    whole = trainer._checkpoint_connector.dump_checkpoint(False)
    if not _saves_one_file(trainer):
        trainer.strategy.save_checkpoint(whole, staged / FILE)
        return
    if not trainer.is_global_zero:
        return
    if own := _own_checkpoint(trainer):
        script_files.link(Path(own._last_checkpoint_saved), staged / FILE)
        rest = {name: value for name, value in whole.items() if name != "state_dict"}
        if not own.save_weights_only:
            rest["param_groups"] = [each["param_groups"] for each in rest.pop("optimizer_states")]
    else:
        rest = {name: whole.pop(name) for name in ("optimizer_states", "lr_schedulers")}
        torch.save(whole, staged / FILE)
    torch.save(rest, staged / _REST)


def _saves_one_file(trainer: Any) -> bool:
    """A sharded strategy, such as FSDP, has a format of its own."""
    return bool(type(trainer.strategy).load_checkpoint.__qualname__ == "Strategy.load_checkpoint")


def _own_checkpoint(trainer: Any) -> Any:
    """The script's ModelCheckpoint that has just saved the present weights, if one has."""
    if type(trainer.strategy.checkpoint_io).__name__ != "TorchCheckpointIO":
        return None
    for callback in _model_checkpoints(trainer):
        is_fresh = callback._last_global_step_saved == trainer.global_step
        at_epoch_end = callback._every_n_epochs and callback._should_save_on_train_epoch_end(
            trainer
        )
        if is_fresh and at_epoch_end and os.path.isfile(callback._last_checkpoint_saved):
            return callback
    return None


def _schedulers(trainer: Any) -> list[Any]:
    return [config.scheduler for config in trainer.lr_scheduler_configs]


def _model_checkpoints(trainer: Any) -> list[Any]:
    return [each for each in trainer.checkpoint_callbacks if hasattr(each, "best_k_models")]


def _files_of(callback: Any) -> set[str]:
    return {*callback.best_k_models, *(getattr(callback, name) for name in _PATHS)}


def _move(state: dict[str, Any], old: str, new: Any) -> None:
    """A ModelCheckpoint forgets its best if its folder has changed, as it has in a PBT clone."""

    def moved(path: str) -> str:
        return f"{new}{path.removeprefix(old)}" if path.startswith(old) else path

    state |= {name: moved(state[name]) for name in _PATHS if state.get(name)}
    state["best_k_models"] = {moved(path): v for path, v in state["best_k_models"].items()}
    state["dirpath"] = new


def _may_lose_state(callback: Any) -> bool:
    """Lightning's own callbacks save their state, and a progress bar has none that matters."""
    kinds = type(callback).__mro__
    if kinds[0].__module__.partition(".")[0] in _PACKAGES:
        return kinds[0].__name__ == "LambdaCallback"
    return {"ProgressBar", "ModelCheckpoint"}.isdisjoint(kind.__name__ for kind in kinds)
