"""Changes what Tune does where a script has left it open."""

import functools
import importlib.abc
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any


def after_import(name: str, act: Callable[[ModuleType], None]) -> None:
    """Importing Ray ourselves would be too early for a script that first sets its variables."""

    class Finder(importlib.abc.MetaPathFinder):
        def find_spec(self, fullname: str, *_: Any, **__: Any) -> ModuleSpec | None:
            if fullname != name:
                return None
            others = (finder for finder in sys.meta_path if not isinstance(finder, Finder))
            spec = next(filter(None, (f.find_spec(fullname, *_, **__) for f in others)), None)
            if spec and spec.loader:
                execute = spec.loader.exec_module

                def execute_and_act(module: ModuleType) -> None:
                    execute(module)
                    act(module)

                spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
            return spec

    sys.meta_path.insert(0, Finder())


def store_in(folder: Path) -> None:
    after_import("ray.train.constants", lambda m: setattr(m, "DEFAULT_STORAGE_PATH", str(folder)))


def add_callback(make: Callable[[], Any]) -> None:
    """To every experiment. It takes the place of the default TensorBoard logger, whose files
    Guild would read as the search's own scalars."""

    def patch(module: Any) -> None:
        tunes_own = module._create_default_callbacks

        def create(given: Any, **settings: Any) -> list[Any]:
            from ray.tune.logger import TBXLoggerCallback

            users, ours = list(given or []), make()
            # Tune adds none if it has one. A real one would import torch.
            stand_in = object.__new__(TBXLoggerCallback)
            kept = [c for c in tunes_own([*users, stand_in], **settings) if c is not stand_in]
            return kept if any(isinstance(each, type(ours)) for each in users) else [*kept, ours]

        module._create_default_callbacks = create

    after_import("ray.tune.tune", patch)


def spare_cpus_for_train_workers(most: int) -> None:
    """A trial that only drives Ray Train would hold a CPU that its workers wait for. So one that
    asks for nothing gets no CPU, and a share of the head node that lets `most` run at a time."""

    def patch(module: Any) -> None:
        tunes_own = module.Trial.create_placement_group_factory

        @functools.wraps(tunes_own)
        def create(trial: Any) -> None:
            tunes_own(trial)
            asked = trial.get_trainable_cls().default_resource_request(trial.config)
            if not (asked or trial._default_placement_group_factory):
                share = {"node:__internal_head__": int(9000 / most) / 10_000}
                trial.placement_group_factory = module.PlacementGroupFactory([share])

        module.Trial.create_placement_group_factory = create

    after_import("ray.tune.experiment.trial", patch)
