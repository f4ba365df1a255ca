"""Predicts how a point will rank from a few unclear results.

They are too few to tell how much each flag matters. But one flag mostly matters far more than the
others, so there is a Gaussian process for each flag being that one, weighted by how well it fits.
"""

import numpy as np
from scipy.special import softmax
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from guild_raytune.algorithms.curves import Array

_MAIN_SHARE, _NOISE = 0.8, 0.3  # of the variance of the scores
_MAIN_LENGTH, _LENGTH, _IGNORED = 0.25, 1.5, 1e3
_KEPT = 3  # the processes that fit best
_REFIT_GROWTH = 1.2  # they are chosen again once the data has grown by this factor


class MainFlagModel:
    def __init__(self, features: int) -> None:
        self._all = [_process(np.arange(features) == column) for column in range(features)]
        self._kept, self._chosen_at = self._all, 0

    def fit(self, features: Array, scores: Array, _rng: np.random.Generator) -> None:
        scores = (scores - scores.mean()) / (scores.std() or 1)
        if len(scores) >= self._chosen_at * _REFIT_GROWTH:
            self._kept, self._chosen_at = self._all, len(scores)
        fitted = [each.fit(features, scores) for each in self._kept]
        self._kept = sorted(fitted, key=lambda each: -each.log_marginal_likelihood_value_)[:_KEPT]

    def predict(self, features: Array) -> tuple[Array, Array]:
        """The mean and the deviation, less the noise."""
        weights = softmax([each.log_marginal_likelihood_value_ for each in self._kept])
        predictions = (each.predict(features, return_std=True) for each in self._kept)
        means, deviations = map(np.array, zip(*predictions, strict=True))
        mean = weights @ means
        return mean, np.sqrt(weights @ (deviations**2 + (means - mean) ** 2))

    def nearness(self, features: Array, others: Array) -> float:
        """Its candidates are random, so trials do not crowd."""
        return 0


def _process(is_main: Array) -> GaussianProcessRegressor:
    main = kernels.Matern(np.where(is_main, _MAIN_LENGTH, _IGNORED), nu=2.5)
    kernel = _MAIN_SHARE * main + (1 - _MAIN_SHARE) * kernels.Matern(_LENGTH, nu=2.5)
    return GaussianProcessRegressor(kernel, alpha=_NOISE, optimizer=None)
