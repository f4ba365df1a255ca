"""A task's reference values, and the two measures that rest on them."""

import json
import math
from dataclasses import asdict, dataclass

import numpy as np

from guild_raytune.algorithms.auto.encoding import Encoding
from guild_raytune.core.files import write_whole

COUNTS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000)


@dataclass(frozen=True)
class Reference:
    median: float  # of random points' values
    top: float  # the best that a local search found
    random: list[float]  # the expected best of so many random trainings, for each of COUNTS

    def regret(self, value):
        return min(2, (self.top - value) / ((self.top - self.median) or 1))


def of(task, cache):
    path = cache / f"{task.key}.json"
    if not path.exists():
        write_whole(path, json.dumps(asdict(_work_out(task))))
    return Reference(**json.loads(path.read_text()))


def _work_out(task):
    points = [task.space.sample("reference", n) for n in range(task.draws)]
    values = task.values(points)
    worst = 2 * np.median(values) - values.max()  # regret is capped
    ordered, shares = np.sort(np.maximum(values, worst)), np.arange(task.draws + 1) / task.draws
    expected = [float(np.diff(shares**n) @ ordered) for n in COUNTS if n <= task.draws]
    top = max(_climb(task, points[at], values[at]) for at in np.argsort(-values)[:3])
    return Reference(float(np.median(values)), float(top), expected)


def _climb(task, flags, value):
    encoding, rng = Encoding(task.space), np.random.default_rng(0)
    point = np.array(encoding.point(flags))
    for spread in np.geomspace(0.5 if task.climbs > 9 else 0.1, 0.02, task.climbs):
        moves = rng.normal(0, spread, (20, len(point))) * (rng.random((20, len(point))) < 0.4)
        near = np.clip(point + moves, 0, 1)
        found = task.values([encoding.flags(each) for each in near])
        if found.max() > value:
            point, value = near[found.argmax()], found.max()
    return value


def worth(regret, references, trainings):
    """How many random trainings reach that mean regret, over how many the budget would buy.

    It goes no higher than the reference does. More trainings can name a luckier and worse winner.
    """
    curve = np.mean([[each.regret(value) for value in each.random] for each in references], axis=0)
    counts = np.log(COUNTS[: len(curve)])
    return math.exp(np.interp(-regret, -np.minimum.accumulate(curve), counts)) / trainings
