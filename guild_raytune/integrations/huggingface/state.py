"""What a checkpoint of a Trainer holds, and how a later attempt goes on from it."""

import copy
import functools
import math
import os
import time
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import broadcast_object_list, gather_object
from transformers.trainer_utils import has_length

from guild_raytune.client.saving import (
    data_loaders,
    optimizer_settings,
    script_files,
    script_state,
    torch_state,
)
from guild_raytune.client.saving.checkpointer import Checkpointer, Snapshot, refuse_other_length
from guild_raytune.client.saving.script_state import NotRestorable, ScriptState

MARKER = "huggingface.json"

_TRAINER_STATE = "trainer_state.json"
_RESUME_ONLY = ("optimizer*", "scheduler.pt", "scaler.pt", "rng_state*", "global_step*")
# The Trainer starts these again, and makes the loss that it logs and returns from them.
_TOTALS = ("_total_loss_scalar", "_globalstep_last_logged", "_initial_global_step")
_TRAINERS_PARTS = ("args", "state", "control", "accelerator", "callback_handler", "model_wrapped")
# These keep track of their own output, which has no bearing on the model.
_WRITERS = {"ProgressCallback", "NotebookProgressCallback"}
_TRACKERS = "transformers.integrations"
# With these, the Trainer would repeat an evaluation, repeat data, or replace the callbacks.
_OFF_TO_RESUME = ("eval_on_start", "ignore_data_skip", "restore_callback_states_from_checkpoint")


def from_first_rank(trainer: Any, value: bool) -> bool:
    if trainer.args.world_size == 1:
        return value
    return bool(broadcast_object_list([value])[0])


class TrainingState:
    def __init__(self, trainer: Any, checkpointer: Checkpointer) -> None:
        self.trainer, self.checkpointer = trainer, checkpointer
        self.saved: dict[str, Any] = {}  # in the checkpoint that is resumed
        self.configured: list[dict[str, Any]] = []  # the optimizer, as the flags made it
        self.own_checkpoint: tuple[int, Path] | None = None  # the script's last, and its step
        self.is_writing = False
        self._random_batches: data_loaders.RandomBatches | None = None
        self._switched_off: dict[str, Any] = {}
        self._began = time.monotonic()

    def watch(self) -> ScriptState:
        trainer, handler = self.trainer, self.trainer.callback_handler
        self.configured = self.configured or optimizer_settings.of([trainer.optimizer])
        loader = getattr(handler.train_dataloader, "base_dataloader", handler.train_dataloader)
        self._random_batches = data_loaders.RandomBatches(loader, trainer.data_collator)
        parts = [getattr(trainer, name, None) for name in _TRAINERS_PARTS]
        for name in ("optimizer", "lr_scheduler"):
            outer = getattr(trainer, name)
            parts += [outer, getattr(outer, name.removeprefix("lr_"), None)]
        parts += [handler.train_dataloader, trainer.processing_class, *handler.callbacks]
        known = {f"part {n}": part for n, part in enumerate(parts)}
        state = ScriptState(known | torch_state.parts_of(trainer.model))
        state.watch("the Trainer", trainer, script_state.names_used_by(trainer))
        for n, callback in enumerate(handler.callbacks):
            kinds = type(callback).__mro__
            if not any(k.__name__ in _WRITERS or k.__module__.startswith(_TRACKERS) for k in kinds):
                state.watch(f"callback {n} ({type(callback).__name__})", callback)
        torch_state.watch_model(state, trainer.model)
        data_loaders.watch(state, [loader])
        state.watch_data("the collator", trainer.data_collator, ["generator"])
        return state

    @property
    def _updates_per_epoch(self) -> int:
        """0 for a stream."""
        loader, args = self.trainer.callback_handler.train_dataloader, self.trainer.args
        batches = len(loader) if has_length(loader) else 0
        return math.ceil(batches / args.gradient_accumulation_steps)

    @property
    def has_random_data(self) -> bool:
        return bool(self._random_batches and self._random_batches.are_found)

    def save(
        self, metrics: dict[str, float], reported: list[str], is_final: bool, ends_epoch: bool
    ) -> str | None:
        snapshot = functools.partial(self._snapshot, reported, is_final, ends_epoch)
        rank = self.trainer.args.process_index
        return self.checkpointer.save(metrics, snapshot, rank, self._all_ranks)

    def _all_ranks(self, value: bool) -> bool:
        if self.trainer.args.world_size == 1:
            return value
        return all(gather_object([value]))

    def _snapshot(self, reported: list[str], is_final: bool, ends_epoch: bool) -> Snapshot:
        trainer, model = self.trainer, self.trainer.model
        best = trainer.state.best_model_checkpoint
        files = {"best": Path(best)} if best and os.path.isdir(best) else {}
        state = {
            "totals": {name: getattr(trainer, name) for name in _TOTALS if hasattr(trainer, name)},
            "loss": float(getattr(trainer, "_tr_loss", 0)),
            "seconds": time.monotonic() - self._began,
            "optimizer": self.configured,
            "trainable": torch_state.trainable(model),
            "step": trainer.state.global_step,
            "updates": self._updates_per_epoch,
            "reported": reported,
            "is_final": is_final,
            "ends_epoch": ends_epoch,
            "best": files["best"].name if files else None,
        }
        weights = list(model.parameters())
        if hasattr(model, "peft_config"):  # only its adapter is saved
            weights = [weight for weight in weights if weight.requires_grad]
        size = torch_state.size_of(weights, [trainer.optimizer])
        name = f"checkpoint-{trainer.state.global_step}"
        return Snapshot(
            name,
            size,
            lambda staged: self._write(staged / name),
            state,
            is_final,
            files,
            tuple(f"{name}/{pattern}" for pattern in _RESUME_ONLY),
        )

    def _write(self, folder: Path) -> None:
        trainer, args = self.trainer, self.trainer.args
        step, own = self.own_checkpoint or (None, folder)
        has_own = step == trainer.state.global_step and own.is_dir() and not args.save_only_model
        if from_first_rank(trainer, has_own):
            if trainer.is_world_process_zero():
                script_files.link(own, folder)
                (folder / _TRAINER_STATE).unlink(missing_ok=True)  # it may have logged since
                trainer.state.save_to_json(str(folder / _TRAINER_STATE))
            return
        trainer.args = ours = copy.copy(args)
        ours.output_dir, ours.save_strategy = str(folder.parent), type(args.save_strategy)("no")
        ours.push_to_hub = ours.save_only_model = False
        callback_states, self.is_writing = trainer.state.stateful_callbacks, True
        try:
            trainer.state.stateful_callbacks = copy.deepcopy(callback_states)
            trainer._save_checkpoint(trainer.model_wrapped, None)
        finally:
            trainer.args, trainer.state.stateful_callbacks = args, callback_states
            self.is_writing = False
        if step == trainer.state.global_step and trainer.is_world_process_zero():
            for weights in own.glob("*.safetensors"):  # all that the script saved of this step
                script_files.link(weights, folder / weights.name)

    def untied_weights(self) -> dict[str, Any]:
        """safetensors refuses tensors that share their memory, or that are not contiguous."""
        weights, seen = {}, set()
        for name, tensor in self.trainer.model.state_dict().items():
            storage = tensor.untyped_storage().data_ptr()
            if storage in seen or not tensor.is_contiguous():
                tensor = tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
            weights[name] = tensor
            seen.add(storage)
        return weights

    def prepare_to_resume(self) -> None:
        """Before `train` is called."""
        args = self.trainer.args
        self.saved = self.checkpointer.load(args.process_index)
        if self.saved["is_final"] and not hasattr(self.trainer, "_init_training_state"):
            raise NotRestorable("this version of transformers cannot resume a finished training")
        if self.saved["best"] and self.trainer.is_world_process_zero():
            self.checkpointer.put_back("best", Path(args.output_dir, self.saved["best"]))
        self._switched_off = {n: getattr(args, n) for n in _OFF_TO_RESUME if hasattr(args, n)}
        vars(args).update(dict.fromkeys(self._switched_off, False))

    def switch_back_on(self) -> None:
        vars(self.trainer.args).update(self._switched_off)

    def restore(self) -> None:
        """After the Trainer has loaded what it knows of."""
        trainer, saved = self.trainer, self.saved
        if trainer.state.global_step != saved["step"]:
            raise NotRestorable("the Trainer did not load its checkpoint")
        refuse_other_length(saved["updates"], self._updates_per_epoch)
        schedulers = [getattr(trainer.lr_scheduler, "scheduler", trainer.lr_scheduler)]
        earlier = saved["optimizer"]
        optimizer_settings.reapply([trainer.optimizer], schedulers, earlier, self.configured)
        torch_state.set_trainable(trainer.model, saved["trainable"])
        best = saved["best"] and os.path.join(trainer.args.output_dir, saved["best"])
        trainer.state.best_model_checkpoint = best
        self._began -= saved["seconds"]
        if hasattr(trainer, "_tr_loss"):
            vars(trainer).update(saved["totals"])
            trainer._tr_loss += saved["loss"]
        self.checkpointer.restore()
