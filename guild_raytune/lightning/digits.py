"""The path by which a run's `model` and `data` flags can name the bundled classes."""

from guild_raytune.integrations.lightning.digits import Classifier, Digits

__all__ = ["Classifier", "Digits"]
