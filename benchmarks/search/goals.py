"""LCBench with two objectives, with a requirement, and with conditional flags."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import simulate
from tasks import LCBench

from guild_raytune.search import ranking


@functools.cache
def _log_times(task):
    """Of the full trainings of random points."""
    return np.log([task.outputs(task.space.sample("times", n))[-1, 0] for n in range(300)])


def _search(task, trainings, seed, options, algorithms):
    outputs = functools.cache(lambda items: task.outputs(dict(items)))

    def metrics(flags, step):
        time, value = outputs(tuple(flags.items()))[step - 1]
        return {"value": value, "time": time}

    return simulate.search(task, trainings, seed, options, metrics, **algorithms)


def hypervolume(task, reference, trainings, seed, options, algorithms):
    """The share of a box that the front of fully trained models dominates.

    The box spans the median to the top accuracy, and the logarithm of the time from half of the
    quickest random training to the slowest.
    """
    ended = _search(task, trainings, seed, options | {"also_minimize": "time"}, algorithms)
    low, high = _log_times(task).min() - math.log(2), _log_times(task).max()
    volume, reached = 0, 0
    for each in ranking.front(ended.scores, ended.plan.goals):  # the most accurate first
        speed = np.clip((high - math.log(max(each.metrics["time"], 1e-9))) / (high - low), 0, 1)
        volume += max(0, 1 - reference.regret(each.value)) * max(0, speed - reached)
        reached = max(reached, speed)
    return float(volume)


def constrained(task, reference, trainings, seed, options, algorithms):
    """The winner must train faster than four in five random points. None counts as regret 1."""
    bound = math.exp(np.quantile(_log_times(task), 0.2))
    ended = _search(task, trainings, seed, options | {"require": f"time<{bound}"}, algorithms)
    return min(1, reference.regret(simulate.winner(task, ended)))


@dataclass(frozen=True)
class Conditional(LCBench):
    """Momentum, weight decay and dropout are off unless a switch turns them on."""

    flags = LCBench.flags | {"optimizer": ["plain", "momentum"], "regularize": [False, True]}
    when = "momentum:optimizer=momentum;weight_decay:regularize=yes;max_dropout:regularize=yes"

    def outputs(self, flags):
        """All of LCBench's space lies within this one, so its reference values hold."""
        return super().outputs({"momentum": 0.1, "weight_decay": 1e-5, "max_dropout": 0} | flags)
