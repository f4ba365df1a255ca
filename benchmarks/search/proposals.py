"""Measures what the proposed ranges gain, against `auto` with ranges that were chosen with care."""

import argparse
import inspect
import math
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
sys.path.append(str(Path(__file__).parents[2] / "tests"))

import numpy as np
import simulate
import trainings
from tasks import Trained

from guild_raytune.flags.defaults import default
from guild_raytune.launch import proposal

_DECAY, _DROPOUT = "loguniform[1e-4:1]", "uniform[0.0:0.5]"
CHOSEN = {  # the objective, and the ranges, of which the learning rate's is the first
    "network": (
        "val_loss",
        {
            "lr": "loguniform[1e-3:1]",
            "momentum": "uniform[0.5:0.99]",
            "weight_decay": "loguniform[1e-6:1e-1]",
            "hidden": "logint[16:256]",
        },
    ),
    "trees": (
        "val-logloss",
        {
            "eta": "loguniform[0.01:1]",
            "max_depth": "randint[2:10]",
            "min_child_weight": "loguniform[0.1:10]",
            "subsample": "uniform[0.5:1.0]",
            "colsample_bytree": "uniform[0.3:1.0]",
            "reg_lambda": "loguniform[0.01:10]",
        },
    ),
    "fine_tuning": (
        "eval_loss",
        {"learning_rate": "loguniform[1e-4:1e-1]", "weight_decay": _DECAY, "dropout": _DROPOUT},
    ),
    "language_model": (
        "val_loss",
        {
            "lr": "loguniform[1e-4:1e-1]",
            "weight_decay": _DECAY,
            "dropout": _DROPOUT,
            "hidden_size": "logint[16:256]",
        },
    ),
    "agent": (
        "mean_reward",
        {
            "lr": "loguniform[0.1:100]",
            "gamma": "uniform[0.9:0.999]",
            "ent_coef": "loguniform[1e-4:1e-1]",
        },
    ),
    "recommender": (
        "val_rmse",
        {
            "lr": "loguniform[1e-4:1e-1]",
            "reg": "loguniform[0.01:10]",
            "momentum": "uniform[0.0:0.95]",
        },
    ),
}
STARTS = {"good defaults": 1, "100 times too low": 0.01, "100 times too high": 100}


@dataclass(frozen=True)
class Script(Trained):
    name: str
    factor: float = 1  # by which its learning rate is off
    is_proposed: bool = True

    @property
    def defaults(self):
        parameters = inspect.signature(getattr(trainings, self.name)).parameters
        own = {name: each.default for name, each in parameters.items()}
        rate = next(iter(CHOSEN[self.name][1]))
        return own | {rate: own[rate] * self.factor}

    @property
    def flags(self):
        objective, ranges = CHOSEN[self.name]
        found = {name: default.of(value) for name, value in self.defaults.items()}
        return proposal.ranges(found, objective) if self.is_proposed else ranges

    def train(self, flags):
        sign, values = 1 if "reward" in CHOSEN[self.name][0] else -1, []
        try:
            for value in getattr(trainings, self.name)(**self.defaults | flags):
                values.append(value)
                yield sign * value
        except ValueError:  # its weights are no longer finite
            yield from [math.nan] * (self.steps - len(values))


def winner(script, seed):
    return simulate.winner(script, simulate.search(script, 20, seed, {"searcher": "auto"}))


def start(script):
    """A training that diverges counts as one that has learnt nothing."""
    return max(script.true_value({}), Script(script.name, 1e-9).true_value({}))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trainings", nargs="+", choices=list(CHOSEN), default=list(CHOSEN))
    parser.add_argument("--seeds", type=int, default=8)
    arguments = parser.parse_args()
    with ProcessPoolExecutor() as pool:

        def mean(script):
            return np.mean(
                list(pool.map(winner, [script] * arguments.seeds, range(arguments.seeds)))
            )

        for name in arguments.trainings:
            goal = mean(Script(name, is_proposed=False))
            print(f"{name}: chosen ranges give {abs(goal):.4g}; proposed are", *Script(name).flags)
            for title, factor in STARTS.items():
                script = Script(name, factor)
                first, reached = pool.submit(start, script).result(), mean(script)
                share = (reached - first) / (goal - first)
                text = f"from {abs(first):.4g} to {abs(reached):.4g}, {share:.0%} of that gain"
                print(f"  {title:19}{text}", flush=True)


if __name__ == "__main__":
    main()
