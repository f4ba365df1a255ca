"""What Guild loads. It imports neither Ray nor torch."""

import functools
import sys
from typing import Any

from guild import model, plugin

from guild_raytune.compat.guild import models
from guild_raytune.launch import definitions


class RayTunePlugin(plugin.Plugin):
    provides = ("ray-tune",)
    resolve_model_op_priority = 10

    def __init__(self, entry_point: Any) -> None:
        super().__init__(entry_point)
        _install_hooks()

    def resolve_model_op(self, opspec: str) -> tuple[Any, str] | None:
        if opspec not in (self.name, *self.provides):
            return None
        return models.proxy({self.name: definitions.search()}), self.name

    def patch_env(self) -> None:
        """Runs in the process of a trial, or of a lone run of an operation that we tune."""
        from guild_raytune.compat.guild import op_main, secrets

        op_main.use_real_main()
        secrets.restore_in_lone_run()


class RayTuneModel(model.Model):
    def __init__(self, entry_point: Any) -> None:
        super().__init__(entry_point)
        self._fullname = self.name
        _install_hooks()

    def _init_modeldef(self) -> Any:
        return models.definition(self.name, definitions.built_in())

    def _init_reference(self) -> Any:
        return models.reference(self.name)


@functools.cache
def _install_hooks() -> None:
    models.match_name_exactly()
    if "guild.commands.run_impl" in sys.modules:
        from guild_raytune.compat.guild import dependencies, hooks
        from guild_raytune.launch.preparer import RunPreparer

        hooks.install(RunPreparer())
        dependencies.install(_standing_of)


def _standing_of(run: Any) -> Any:
    from guild_raytune.compat.guild.dependencies import Standing
    from guild_raytune.store.search import SearchRecord

    search = SearchRecord.find(run.id)
    winner = search.best.trials[0].run if search.best else None
    return Standing([trial.run for trial in search.trials], winner, bool(search.scores()))
