"""How much a curve varies from step to step, and whether that hides its level."""

import math
import statistics
from collections.abc import Sequence

from guild_raytune.core import metric_names
from guild_raytune.core.objective import Objective

_LEAST_EPISODES, _LEAST_NOISY_STEPS = 10, 30
_WINDOW = 20  # steps, at least
_LEAST_BENDS = 5  # with fewer, noise cannot be told from the shape of a curve
_LEAST_NOISE = 0.05  # as a share of the value


def mean(values: Sequence[float]) -> float:
    return statistics.mean(values) if all(map(math.isfinite, values)) else math.nan


def deviation(curve: Sequence[float]) -> float:
    """From second differences, which a steady trend leaves at zero."""
    tail = curve[-max(_WINDOW, min(200, len(curve) // 10)) :]
    bends = [abs(a - 2 * b + c) for a, b, c in zip(tail, tail[1:], tail[2:], strict=False)]
    if len(bends) < _LEAST_BENDS or not all(map(math.isfinite, bends)):
        return 0
    return statistics.median(bends) / 1.65  # the deviation, for normal noise


def why_noisy(curve: Sequence[float], noise: float, objective: Objective, counted: bool) -> str:
    """An evaluation measures the model that the script has at that step, however much it varies."""
    name = set(metric_names.words(objective.name))
    if metric_names.split_of(objective.name) not in (None, metric_names.TRAIN):
        return ""
    is_episode = (counted and noise > 0) or not name.isdisjoint(["episode", "episodic"])
    if is_episode and len(curve) >= _LEAST_EPISODES and name.isdisjoint(["mean", "avg", "average"]):
        return "each value is that of one episode"
    if len(curve) < _LEAST_NOISY_STEPS:
        return ""
    size = max(_WINDOW, len(curve) // 10) // 2
    before, level = mean(curve[-2 * size : -size]), mean(curve[-size:])
    if noise > max(abs(level - before), _LEAST_NOISE * abs(level)):
        return f"single values vary by {noise:.2g}, which is more than the curve still changes"
    return ""
