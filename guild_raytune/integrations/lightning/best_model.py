"""Follows the ModelCheckpoint by which a `fit` saves its best model."""

import contextlib
from pathlib import Path
from typing import Any

from guild_raytune.client import connection, models
from guild_raytune.core import checkpoints
from guild_raytune.core.scalars import Source
from guild_raytune.core.statements import Statement
from guild_raytune.integrations.lightning.state import FILE


class Watch:
    def __init__(self) -> None:
        self._keeper: Any = None
        self._score: Any = None
        self._stops_early = False

    def start(self, trainer: Any) -> None:
        monitors = (c for c in trainer.checkpoint_callbacks if getattr(c, "monitor", None))
        self._keeper = next((each for each in monitors if each.save_top_k), None)
        self._stops_early = bool(trainer.early_stopping_callbacks)
        self._score = self._keeper and self._keeper.best_model_score

    def newly_kept(self) -> Statement | None:
        """If it has saved another model since the last call."""
        if not self._keeper or self._keeper.best_model_score is self._score:
            return None
        self._score = self._keeper.best_model_score
        return models.saves_best(self._keeper.monitor, self._stops_early)

    def save(self, source: Source) -> None:
        """For a model from within an epoch, where the search saves no checkpoint of its own."""
        trial, best = connection.current(), Path(self._keeper.best_model_path)
        if trial.may_save and trial.run_dir and best.exists():
            with contextlib.suppress(OSError):
                step = trial.step_of(source, {})
                trial.send(model=checkpoints.store(trial.run_dir, step, best, True, FILE))
