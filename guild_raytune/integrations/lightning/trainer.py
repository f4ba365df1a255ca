"""Builds a model, its data and a Trainer from the flags of `raytune:train`, and fits."""

import logging
import warnings
from importlib import import_module
from types import ModuleType
from typing import Any

from guild_raytune.client import connection
from guild_raytune.core import factories
from guild_raytune.core.errors import UsageError
from guild_raytune.core.values import Flags
from guild_raytune.integrations.lightning import DEFAULT_EPOCHS, routing, workers

_BUNDLED = {
    "model": "guild_raytune.integrations.lightning.digits:Classifier",
    "data": "guild_raytune.integrations.lightning.digits:Digits",
}


def train(flags: Flags) -> None:
    flags = dict(flags)
    package, classes = _classes(flags.pop("model", None), flags.pop("data", None))
    count = flags.pop("train-workers", 1)
    settings = {"max_epochs": flags.pop("epochs", DEFAULT_EPOCHS), "logger": False}
    if (seed := flags.get("seed")) is not None:
        package.seed_everything(seed, workers=True, verbose=False)
        if not any(routing.takes(kind, "seed") for kind in classes.values()):
            del flags["seed"]
    arguments = routing.route(flags, classes | {"trainer": package.Trainer})
    trial = connection.current()
    held = trial.context.allocation
    settings |= workers.settings(package, held.workers if held else count)
    settings["enable_checkpointing"] = not (trial.in_search and trial.context.saves_checkpoints)
    _silence_advice(package)
    model = classes["model"](**arguments["model"])
    data = classes["data"](**arguments["data"]) if "data" in classes else None
    package.Trainer(**settings | arguments["trainer"]).fit(model, datamodule=data)


def _classes(model: str | None, data: str | None) -> tuple[ModuleType, dict[str, Any]]:
    model_class = factories.load("model", model or _BUNDLED["model"])
    package = _package_of("model", model_class, "LightningModule")
    if not data and model_class.train_dataloader is not package.LightningModule.train_dataloader:
        return package, {"model": model_class}
    if model and not data:
        connection.current().warn(
            f"{model} has no train_dataloader, so it is trained on the bundled digits data. Name "
            "your own with data=module:Name."
        )
    data_class = factories.load("data", data or _BUNDLED["data"])
    if _package_of("data", data_class, "LightningDataModule") is not package:
        raise UsageError(
            f"{model_class.__name__} is built on {package.__name__}, and {data_class.__name__} on "
            "the other Lightning package. Name a data module from the same one with data=."
        )
    return package, {"model": model_class, "data": data_class}


def _package_of(flag: str, kind: Any, base: str) -> ModuleType:
    for ancestor in getattr(kind, "__mro__", ()):
        if ancestor.__name__ == base and ".core." in ancestor.__module__:
            return import_module(ancestor.__module__.partition(".core.")[0])
    raise UsageError(f"{flag} must name a {base} class, and {kind!r} is not one")


def _silence_advice(package: ModuleType) -> None:
    """Leaves out Lightning's advice on what the search has decided."""
    logging.getLogger(f"{package.__name__}.utilities.rank_zero").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", ".*does not have many workers")
    warnings.filterwarnings("ignore", ".*LeafSpec.*is deprecated")
