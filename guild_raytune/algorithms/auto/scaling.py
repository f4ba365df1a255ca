"""Makes the leaders larger, until they take about as long as a trial may.

All flags that add time go the same share of the way to their costly ends. A model of cheap trials
would put all the time into one flag, which is where its forecasts of loss and time are most wrong.
"""

from collections.abc import Callable

import numpy as np

from guild_raytune.algorithms.curves import Array

_LEADERS, _CANDIDATES, _SIZES = 6, 64, 80
_SPREAD = 0.1  # of the candidates around the centre
_PROBE = 0.3  # how far a flag is moved each way, to see what it costs
_SLIGHT, _FULL = 0.04, 0.3  # of the largest such cost: a flag that stays, and one that goes along

OfPoints = Callable[[Array], Array]


def _direction(centre: Array, bounds: tuple[Array, Array], log_seconds: OfPoints) -> Array:
    """From the centre to the costliest point that it could grow to."""
    (low, high), probes = bounds, _PROBE * np.eye(len(centre))
    above, below = (np.clip(centre + sign * probes, low, high) for sign in (1, -1))
    costs = log_seconds(above) - log_seconds(below)
    costs /= np.abs(costs).max() or 1
    weights = np.tanh(costs / _FULL) * (np.abs(costs) > _SLIGHT)
    return weights * np.where(costs > 0, high - centre, centre - low)


def scaled_up(
    ranked: Array,
    bounds: tuple[Array, Array],
    log_seconds: OfPoints,
    overrun: OfPoints,
    rng: np.random.Generator,
) -> Array:
    """Points near the best of the `ranked`, each as large as it can be with no `overrun`.

    There are none if the leaders have no room to grow, or if even the largest would end in time.
    """
    centre = np.clip(ranked[:_LEADERS].mean(axis=0), *bounds)
    towards = _direction(centre, bounds, log_seconds)
    as_they_are, largest = overrun(np.array([centre, centre + towards]))
    if as_they_are > 0 or largest <= 0:
        return np.empty((0, len(centre)))
    starts = centre + rng.normal(0, _SPREAD, (_CANDIDATES, 1, len(centre)))
    sizes = np.clip(starts + np.linspace(-1, 1, _SIZES)[:, None] * towards, *bounds)
    overruns = overrun(sizes.reshape(-1, len(centre))).reshape(_CANDIDATES, -1)
    fitting = (np.maximum.accumulate(overruns, axis=1) <= 0).sum(axis=1)
    return sizes[np.arange(_CANDIDATES), fitting - 1][fitting > 0]
