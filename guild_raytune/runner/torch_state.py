"""What torch modules and data loaders hold besides their `state_dict`."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset

from guild_raytune.runner import random_state
from guild_raytune.runner.script_state import NotRestorable, ScriptState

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


def watch_loader(state: ScriptState, label: str, loader: Any) -> None:
    """A loader may shuffle with a generator of its own, and a dataset may draw from one."""
    if not isinstance(loader, DataLoader):
        return
    state.watch_value(f"{label}'s generator", loader.generator)
    state.watch_value(f"{label}'s sampler", getattr(loader.sampler, "generator", None))
    for name in ("dataset", "sampler", "batch_sampler", "collate_fn"):
        state.watch_if_scripts(f"{label}'s {name}", getattr(loader, name))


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


def is_data(value: Any) -> bool:
    return isinstance(value, Dataset | DataLoader)


def keeps_workers(loader: Any) -> bool:
    return isinstance(loader, DataLoader) and loader.persistent_workers


def check_workers(loaders: Iterable[Any]) -> None:
    if any(keeps_workers(loader) and draws_random_numbers(loader) for loader in loaders):
        raise NotRestorable(
            "the random state of a DataLoader's workers is out of reach. Set persistent_workers "
            "to False."
        )


def draws_random_numbers(loader: Any) -> bool:
    """Whether making a batch does. It is tried where the loader would: here, or in a worker."""
    if not isinstance(loader, DataLoader) or isinstance(loader.dataset, IterableDataset):
        return False
    probe = _Probe(loader)
    with random_state.preserved():
        if not loader.num_workers:
            return probe[0]
        context, init = loader.multiprocessing_context, loader.worker_init_fn
        (draws,) = DataLoader(
            probe, None, num_workers=1, multiprocessing_context=context, worker_init_fn=init
        )
    return bool(draws)


class _Probe(Dataset[bool]):
    def __init__(self, loader: Any) -> None:
        self._dataset, self._collate = loader.dataset, loader.collate_fn

    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: int) -> bool:
        before = random_state.fingerprint()
        try:
            self._collate([self._dataset[index]])
        except Exception:  # it takes other keys or batches, so it is taken to draw none
            return False
        return random_state.fingerprint() != before
