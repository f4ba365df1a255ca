"""Runs one search of a task through the real controller, on the simulated executor."""

import math

from recorded import SECONDS
from simulation import Script, Search

from guild_raytune.plan.space import Space

WORKERS = 4


class Trainings:
    """Works a curve out when a trial first asks for it, and only as far as it does."""

    def __init__(self, task, seed):
        self._task, self._seed, self._known = task, seed, {}

    def _of(self, flags):
        if (key := repr(flags)) not in self._known:
            curve, seconds = self._task.training(flags, self._seed)
            self._known[key] = [], iter(curve), seconds
        return self._known[key]

    def durations(self, flags):
        return self._of(flags)[2].tolist()

    def metrics(self, flags, step):
        values, rest, _ = self._of(flags)
        values += [float(next(rest)) for _ in range(step - len(values))]
        return {"value": values[step - 1]}


def search(task, trainings, seed, options, metrics=None, workers=WORKERS, **algorithms):
    """Under a time budget, each attempt first takes a hundredth of a mean training to start."""
    known, saves = Trainings(task, seed), algorithms.pop("saves", False)
    script = Script(metrics=metrics or known.metrics, durations=known.durations, save_every=saves)
    limits = {"num_cpus": workers, "max_failures_in_a_row": 0, "rank_by": task.rank_by}
    if task.is_timed:
        limits["time_budget"] = trainings * SECONDS / workers
        script.starting_seconds = SECONDS / 100
    else:
        limits["step_budget"] = round(trainings * task.mean_steps)
    # A part of a grid is drawn at random, where the whole would run in order.
    count = min(100_000, (Space.parse(task.flags, {}).size or math.inf) - 1)
    made = Search(task.flags, script, task.objective, count, seed, **limits | options)
    made.defaults = getattr(task, "defaults", {})
    return made.run(**algorithms)


def winner(task, ended):
    """The true value of the trial that the search names, as far as it got."""
    return task.true_value(ended.best.flags, ended.best.data.steps) if ended.best else -math.inf
