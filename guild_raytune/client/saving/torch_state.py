"""What torch modules hold besides their `state_dict`."""

from collections.abc import Iterable
from typing import Any

import torch

from guild_raytune.client.saving.script_state import ScriptState

_TORCHS_OWN = set(vars(torch.nn.Module())) - {"training"}


def parts_of(model: Any) -> dict[str, Any]:
    """Those that a checkpoint restores."""
    parts = dict((*model.named_modules(), *model.named_parameters()))
    for prefix, module in model.named_modules():
        for name, buffer in module.named_buffers(prefix, recurse=False):
            if name.rpartition(".")[2] not in module._non_persistent_buffers_set:
                parts[name] = buffer
    return {f"the model.{name}": part for name, part in parts.items()}


def watch_model(state: ScriptState, model: Any, ignored: Iterable[str] = ()) -> None:
    names = _TORCHS_OWN.union(ignored)
    for name, module in model.named_modules():
        state.watch(f"the model.{name}", module, ignored=names)
        if unsaved := sorted(module._non_persistent_buffers_set):
            state.watch(f"the buffers of {name}", module._buffers, unsaved)


def trainable(model: Any) -> list[bool]:
    return [parameter.requires_grad for parameter in model.parameters()]


def set_trainable(model: Any, flags: list[bool]) -> None:
    for parameter, flag in zip(model.parameters(), flags, strict=True):
        parameter.requires_grad_(flag)


def size_of(weights: Iterable[Any], optimizers: Iterable[Any]) -> int:
    """Roughly the bytes that their checkpoint takes."""
    states = (state for each in optimizers for state in getattr(each, "state", {}).values())
    moments = (value for state in states if isinstance(state, dict) for value in state.values())
    return sum(t.numel() * t.element_size() for t in (*weights, *moments) if torch.is_tensor(t))
