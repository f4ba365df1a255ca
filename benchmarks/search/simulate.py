"""Runs one search of a task through the real controller, on the simulated executor."""

import math
from dataclasses import dataclass

import numpy as np
from simulation import Script, Search

WORKERS = 4


@dataclass(frozen=True)
class Found:
    best_seen: float  # at any step of any trial
    winner: float  # the final value of the trial that the search names
    trials: int


class Curves:
    """Works a curve out when a trial first asks for it."""

    def __init__(self, task):
        self._task, self._known = task, {}

    def at(self, flags, step):
        key, task = repr(flags), self._task
        if key not in self._known:
            self._known[key] = [], iter(getattr(task, "train", task.curve)(flags))
        values, rest = self._known[key]
        values += [float(next(rest)) for _ in range(step - len(values))]
        return values[step - 1]


def search(task, trainings, seed, options, metrics=None, **algorithms):
    curves = Curves(task)
    script = Script(task.steps, metrics=metrics or (lambda f, step: {"value": curves.at(f, step)}))
    limits = {"num_cpus": WORKERS, "step_budget": trainings * task.steps}
    limits["max_failures_in_a_row"] = 0
    made = Search(task.flags, script, "-value", 100_000, seed, **limits | options)
    return made.run(**algorithms)


def found(task, ended):
    """Noisy values choose the step and the winner, and the values without noise are reported."""

    def true(run, step):
        is_noisy = hasattr(task, "kind")
        return task.true_curve(run.flags)[step] if is_noisy else run.values("value")[step]

    ran = [run for run in ended.trials if run.data.progress.best is not None]
    top = max(ran, key=lambda run: run.data.progress.best)
    best_seen = true(top, int(np.nanargmax(top.values("value"))))
    winner = true(ended.best, ended.best.data.steps - 1) if ended.best else math.nan
    return Found(float(best_seen), float(winner), len(ended.trials))
