"""Changes what Tune does where a script has left it open."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from guild_raytune.compat.patching import after_import, wrap
from guild_raytune.compat.ray import versions


def store_in(folder: Path) -> None:
    @versions.internals()
    def patch(module: Any) -> None:
        module.DEFAULT_STORAGE_PATH = type(module.DEFAULT_STORAGE_PATH)(folder)

    after_import("ray.train.constants", patch)


def add_callback(make: Callable[[], Any]) -> None:
    """To every experiment. It takes the place of the default TensorBoard logger, whose files
    Guild would read as the search's own scalars."""

    def create(tunes_own: Any, given: Any, **settings: Any) -> list[Any]:
        from ray.tune.logger import TBXLoggerCallback

        users, ours = list(given or []), make()
        # Tune adds none if it has one. A real one would import torch.
        dummy = object.__new__(TBXLoggerCallback)
        kept = [c for c in tunes_own([*users, dummy], **settings) if c is not dummy]
        return kept if any(isinstance(each, type(ours)) for each in users) else [*kept, ours]

    @versions.internals()
    def patch(module: Any) -> None:
        wrap(module, "_create_default_callbacks", create)

    after_import("ray.tune.tune", patch)


def spare_cpus_for_train_workers(most: int) -> None:
    """A trial that only drives Ray Train would hold a CPU that its workers wait for. So one that
    asks for nothing gets no CPU, and a share of the head node that lets `most` run at a time."""

    def create(tunes_own: Any, trial: Any) -> None:
        from ray.tune import PlacementGroupFactory

        tunes_own(trial)
        asked = trial.get_trainable_cls().default_resource_request(trial.config)
        with versions.internals():
            if not (asked or trial._default_placement_group_factory):
                share = {"node:__internal_head__": int(9000 / most) / 10_000}
                trial.placement_group_factory = PlacementGroupFactory([share])

    @versions.internals()
    def patch(module: Any) -> None:
        wrap(module.Trial, "create_placement_group_factory", create)

    after_import("ray.tune.experiment.trial", patch)
