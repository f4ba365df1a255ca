"""Predicts a length or a duration, which each flag changes by some factor."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


class LogLinear:
    def __init__(
        self, features: Array, amounts: Sequence[float], effects: Array | float = 1
    ) -> None:
        """`effects` says how large each feature's effect is expected to be, beside the others'."""
        from sklearn.linear_model import BayesianRidge

        self._centre, self._spread = features.mean(axis=0), features.std(axis=0) + 1e-3
        self._effects, logs = effects, np.log(amounts)
        self._model = BayesianRidge(max_iter=30).fit(self._scaled(features), logs)
        missed = 1 / self._model.alpha_ + (np.diag(self._model.sigma_) * effects**2).sum()
        self.explained = 1 - missed / (logs.var() or math.inf)  # of the variance, for new points

    def _scaled(self, features: Array) -> Array:
        return np.clip((features - self._centre) / self._spread, -5, 5) * self._effects

    def predict(self, features: Array) -> tuple[Array, Array]:
        """The mean and the deviation of the logarithm."""
        return self._model.predict(self._scaled(features), return_std=True)
