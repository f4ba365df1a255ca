"""The state of torch's data loaders, and whether a resumed one gives the same batches."""

import contextlib
import random
from collections.abc import Iterable
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset

from guild_raytune.client.saving import random_state
from guild_raytune.client.saving.script_state import NotRestorable, ScriptState
from guild_raytune.compat import patching

_BATCHES_OBSERVED = 8
_GENERATORS = {"Generator", "RandomState", random.Random.__name__}  # torch's, NumPy's and Python's


def is_data(value: Any) -> bool:
    return isinstance(value, Dataset | DataLoader)


def keeps_workers(loader: Any) -> bool:
    return isinstance(loader, DataLoader) and loader.persistent_workers


def watch(state: ScriptState, loaders: Iterable[Any]) -> None:
    """A loader may shuffle with a generator of its own, and a dataset may draw from one."""
    for n, loader in enumerate(loaders):
        if not isinstance(loader, DataLoader):
            continue
        if loader.persistent_workers and _worker_draws(loader):
            raise NotRestorable(
                "the random state of a DataLoader's workers is out of reach. Set "
                "persistent_workers to False."
            )
        state.watch(f"loader {n}", loader, ["generator"])
        for name in ("dataset", "sampler", "batch_sampler", "collate_fn"):
            state.watch_data(f"the {name} of loader {n}", getattr(loader, name), ["generator"])


class RandomBatches:
    """Finds out whether making a loader's batches draws random numbers, as masking does."""

    def __init__(self, loader: Any, collator: Any) -> None:
        self._dataset, self._collator = getattr(loader, "dataset", None), collator
        self._has_drawn, self._observed = False, 0
        if isinstance(loader, DataLoader) and loader.num_workers:
            self._has_drawn = _worker_draws(loader)
            return
        # Making a batch here would move the dataset's own state, so the real ones are observed.
        fetchers = torch.utils.data._utils.fetch
        for kind in (fetchers._MapDatasetFetcher, fetchers._IterableDatasetFetcher):
            patching.wrap(kind, "fetch", self._fetch)

    def _fetch(self, fetch: Any, fetcher: Any, /, *args: Any, **kwargs: Any) -> Any:
        if fetcher.dataset is not self._dataset or self._observed >= _BATCHES_OBSERVED:
            return fetch(fetcher, *args, **kwargs)
        self._observed += 1
        before = random_state.fingerprint()
        batch = fetch(fetcher, *args, **kwargs)
        self._has_drawn |= random_state.fingerprint() != before
        return batch

    @property
    def are_found(self) -> bool:
        held = (getattr(each, "__dict__", {}).values() for each in (self._dataset, self._collator))
        kinds = {type(value).__name__ for values in held for value in values}
        return self._has_drawn or not kinds.isdisjoint(_GENERATORS)


def _worker_draws(loader: Any) -> bool:
    """One batch is made in a worker of our own, where that changes nothing for the script."""
    if isinstance(loader.dataset, IterableDataset):
        return False
    settings = {"num_workers": 1, "multiprocessing_context": loader.multiprocessing_context}
    with random_state.preserved():
        (draws,) = DataLoader(_Probe(loader), batch_size=None, **settings)
    return bool(draws)


class _Probe(Dataset[bool]):
    def __init__(self, loader: Any) -> None:
        self._dataset, self._collate = loader.dataset, loader.collate_fn

    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: int) -> bool:
        before = random_state.fingerprint()
        with contextlib.suppress(Exception):  # it may take other keys, or no list
            self._collate([self._dataset[index]])
        return random_state.fingerprint() != before
