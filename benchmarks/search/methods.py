"""The methods that are compared. Each gives the options and the algorithms for a task."""

import functools

import optuna
import peers

_TPE = functools.partial(optuna.samplers.TPESampler, constant_liar=True)
_NSGA = functools.partial(optuna.samplers.NSGAIISampler, population_size=8)  # 50 would be random


def _ours(**options):
    return lambda _task: (options, {})


def _optuna(sampler, prunes=False):
    def method(task):
        settings = {"sampler": sampler, "pruned_within": prunes and task.steps}
        return {}, peers.algorithms(peers.Optuna, **settings)

    return method


METHODS = {
    "auto": _ours(searcher="auto"),
    "random": _ours(),
    "asha": _ours(scheduler="asha"),
    "optuna": _ours(searcher="optuna"),
    "optuna+asha": _ours(searcher="optuna", scheduler="asha"),
    "tpe+hyperband": _optuna(_TPE, prunes=True),
    "gp": _optuna(optuna.samplers.GPSampler),
    "asha-cqr": lambda task: ({}, peers.algorithms(peers.SyneTune, steps=task.steps)),
    "tpe": _optuna(_TPE),
    "nsga-ii": _optuna(_NSGA),
}
SLOW = ("gp", "asha-cqr")
