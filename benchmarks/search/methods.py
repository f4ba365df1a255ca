"""The methods that are compared. Each gives the options and the algorithms for a task."""

import functools
import importlib.util

import optuna
import peer_blendsearch
import peer_priorband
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


def _blendsearch(task):
    settings = {"steps": task.steps, "low_cost": getattr(task, "low_cost", None)}
    return {}, peers.algorithms(peer_blendsearch.BlendSearch, **settings)


METHODS = {
    "auto": _ours(searcher="auto"),
    "random": _ours(),
    "asha": _ours(scheduler="asha"),
    "optuna": _ours(searcher="optuna"),
    "optuna+asha": _ours(searcher="optuna", scheduler="asha"),
    "tpe+hyperband": _optuna(_TPE, prunes=True),
    "gp": _optuna(optuna.samplers.GPSampler),
    "asha-cqr": lambda task: ({}, peers.algorithms(peers.SyneTune, steps=task.steps)),
    "blendsearch": _blendsearch,
    "priorband": lambda task: ({}, peer_priorband.algorithms(task.steps)),
    "tpe": _optuna(_TPE),
    "nsga-ii": _optuna(_NSGA),
}
SLOW = ("gp", "asha-cqr", "priorband")
_LIBRARIES = {"asha-cqr": "syne_tune", "blendsearch": "flaml", "priorband": "neps"}


def is_installed(name):
    """Whether the method can run. `make bench-search` installs the libraries of all of them."""
    return name not in _LIBRARIES or importlib.util.find_spec(_LIBRARIES[name]) is not None
