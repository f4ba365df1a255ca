"""Follows the ModelCheckpoint by which a `fit` that stops early keeps its best model."""

import contextlib
from pathlib import Path
from typing import Any

from guild_raytune.client import connection
from guild_raytune.core import checkpoints
from guild_raytune.core.scalars import Source
from guild_raytune.integrations.lightning.state import FILE


class Watch:
    def __init__(self) -> None:
        self._keeper: Any = None
        self._score: Any = None

    def start(self, trainer: Any) -> None:
        monitors = (c for c in trainer.checkpoint_callbacks if getattr(c, "monitor", None))
        if trainer.early_stopping_callbacks:
            self._keeper = next((each for each in monitors if each.save_top_k), None)
        self._score = self._keeper and self._keeper.best_model_score

    def newly_kept(self) -> str:
        """The setting, if it has kept another model since the last call."""
        if not self._keeper or self._keeper.best_model_score is self._score:
            return ""
        self._score = self._keeper.best_model_score
        return f"it stops early, and ModelCheckpoint saves the best by {self._keeper.monitor}"

    def save(self, source: Source) -> None:
        """For a model from within an epoch, where the search saves no checkpoint of its own."""
        trial, best = connection.current(), Path(self._keeper.best_model_path)
        if trial.may_save and trial.run_dir and best.exists():
            with contextlib.suppress(OSError):
                step = trial.step_of(source, {})
                trial.send(model=checkpoints.store(trial.run_dir, step, best, True, FILE))
