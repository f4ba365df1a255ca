"""Predicts how a point will rank, with scikit-learn's Gaussian process."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import threadpoolctl
from scipy import optimize, special
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from guild_raytune.algorithms.curves import Array

_MOST_POINTS = 200  # fitting costs their cube
_MOST_FOR_KERNEL = 100
_REFIT_GROWTH = 1.1  # the kernel is fitted again once the data has grown by this factor
_KERNEL_EVALUATIONS = 6
_LENGTH, _NOISE = 1.5, 0.05


class Model:
    def __init__(self, features: int, evaluations: int = _KERNEL_EVALUATIONS) -> None:
        self._evaluations = evaluations
        _use_one_thread()
        lengths = np.full(features, _LENGTH * max(1, features / 8) ** 0.5)
        shape = kernels.ConstantKernel(1) * kernels.Matern(lengths, (0.02, 50), nu=2.5)
        self._kernel = shape + kernels.WhiteKernel(_NOISE, (1e-4, 2))
        self._prior, self._fitted_at = self._kernel.theta, 0

    def fit(self, features: Array, scores: Array, rng: np.random.Generator) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of a flag that makes no difference, for one
            if len(scores) >= self._fitted_at * _REFIT_GROWTH:
                rows, self._fitted_at = _subset(scores, _MOST_FOR_KERNEL, rng), len(scores)
                learner = GaussianProcessRegressor(self._kernel, optimizer=self._improve)
                self._kernel = learner.fit(features[rows], scores[rows]).kernel_
            rows = _subset(scores, _MOST_POINTS, rng)
            self._process = GaussianProcessRegressor(self._kernel, optimizer=None)
            self._process.fit(features[rows], scores[rows])

    def _improve(
        self, cost: Callable[..., Any], theta: Array, bounds: Array
    ) -> tuple[Array, float]:
        """A few steps from where the last fit ended, under a log-normal prior."""

        def with_prior(theta: Array) -> tuple[float, Array]:
            (value, gradient), offset = cost(theta), theta - self._prior
            return value + offset @ offset / 2, gradient + offset

        options = {"maxfun": self._evaluations}
        found = optimize.minimize(with_prior, theta, jac=True, bounds=bounds, options=options)
        return found.x, found.fun

    def predict(self, features: Array) -> tuple[Array, Array]:
        """The mean and the deviation, less the noise."""
        mean, deviation = self._process.predict(features, return_std=True)
        return mean, np.sqrt(np.maximum(deviation**2 - self._kernel.k2.noise_level, 0))

    def nearness(self, features: Array, others: Array) -> Array | float:
        """From 0 to 1, where the model cannot tell a point from one of the others."""
        return self._kernel.k1.k2(features, others).max(axis=1) ** 8 if len(others) else 0


@functools.cache
def _use_one_thread() -> None:
    """The trials hold the cores, and BLAS threads that wait for each other would spin on them."""
    threadpoolctl.threadpool_limits(1, "blas")


def normal_scores(values: Array) -> Array:
    """The ranks, spread like a normal distribution. So no outlier and no scale matters."""
    ordered = np.sort(values)
    places = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return special.ndtri(places / (2 * len(values)))


def _subset(scores: Array, count: int, rng: np.random.Generator) -> Any:
    """The best, and as many of the others at random."""
    order = np.argsort(scores, kind="stable")
    if len(order) <= count:
        return order
    best, rest = np.split(order, [count // 2])
    return np.concatenate([best, rng.choice(rest, count - len(best), replace=False)])
