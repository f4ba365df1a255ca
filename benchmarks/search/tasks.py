"""What the search benchmark tunes. A task gives the learning curve of any point of its space."""

import functools
import json
import math
import random
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import reference
from recorded import SECONDS

from guild_raytune.plan.space import Space

# The other 12 of LCBench's 34 tasks were never used while `auto` was developed.
DEVELOPMENT = """34539 126025 126029 146212 167149 167152 167161 167181 167184 167185 167200 167201
168329 168331 168335 168868 168908 189862 189865 189873 189905 189909""".split()


class Task:
    """Higher is better, and NaN means that the training diverged."""

    draws, climbs = 3000, 40  # for the reference values
    objective, rank_by, is_timed = "-value", "last", False

    @property
    def mean_steps(self):
        return self.steps

    @property
    def key(self):
        return repr(self)

    @functools.cached_property
    def space(self):
        return Space.parse(self.flags, {})

    def curve(self, flags):
        raise NotImplementedError

    def true_curve(self, flags):
        """What the curve would be without the noise of measuring it."""
        return self.curve(flags)

    def training(self, flags, _seed):
        """The value and the seconds of each step."""
        return self.curve(flags), np.full(self.steps, SECONDS / self.steps)

    def true_value(self, flags, steps=None):
        """After so many steps, or at its end."""
        curve = self.true_curve(flags)[:steps]
        value = np.fmax.reduce(curve) if self.rank_by == "best" else curve[-1]
        return float(np.nan_to_num(value, nan=-np.inf))

    def values(self, points):
        return np.array([self.true_value(point) for point in points])

    def reference(self, cache):
        return reference.of(self, cache)


@functools.cache
def _surrogate(folder):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    codes = json.loads(Path(folder, "encoding.json").read_text())["OpenML_task_id"]
    return onnxruntime.InferenceSession(str(Path(folder, "model.onnx")), options), codes


@dataclass(frozen=True)
class LCBench(Task):
    """The surrogate of YAHPO Gym. Its first epoch is the untrained model."""

    folder: str
    name: str
    first_epoch: int = 2

    rank_by = "best"  # its regret is that of the best accuracy

    flags = {  # noqa: RUF012
        "batch_size": "logint[16:512]",
        "learning_rate": "loguniform[1e-4:0.1]",
        "momentum": "uniform[0.1:0.99]",
        "weight_decay": "uniform[1e-5:0.1]",
        "num_layers": "randint[1:5]",
        "max_units": "logint[64:1024]",
        "max_dropout": "uniform[0.0:1.0]",
    }

    @property
    def key(self):
        return f"lcbench {self.name}"

    @property
    def steps(self):
        return 53 - self.first_epoch

    def outputs(self, flags):
        """For each epoch, the training time so far and the validation accuracy."""
        model, codes = _surrogate(self.folder)
        rows = np.array([[0, *(flags[name] for name in LCBench.flags)]] * self.steps, np.float32)
        rows[:, 0] = range(self.first_epoch, 53)
        task = np.full((self.steps, 1), codes[self.name], np.int32)
        return model.run(None, {"x_cat": task, "x_cont": rows})[0][:, :2].astype(float)

    def curve(self, flags):
        return self.outputs(flags)[:, 1]


@dataclass(frozen=True)
class Misleading(Task):
    """Made-up curves whose early values mislead. The best point lies inside the space."""

    kind: str
    number: int

    KINDS = ("warm-up", "slow starters", "noise", "overfitting")
    steps = 40
    flags = {  # noqa: RUF012
        "lr": "loguniform[1e-5:1]",
        "width": "logint[8:1024]",
        "decay": "uniform[0.0:1.0]",
        "depth": "randint[1:8]",
        "optimizer": ["a", "b", "c"],
        "unused": "uniform[0.0:1.0]",
    }

    def true_curve(self, flags):
        task, t = random.Random(self.number), np.arange(1, self.steps + 1) / self.steps
        lr, width = 1 + math.log10(flags["lr"]) / 5, math.log(flags["width"] / 8, 128)
        units = np.array([lr, width, flags["decay"], (flags["depth"] - 1) / 7])
        offsets = units - [task.uniform(0.3, 0.6), *(task.uniform(0.2, 0.8) for _ in range(3))]
        offsets[0] += 0.3 * offsets[1]
        distance = offsets**2 @ [6, 1.5, 1, 0.7] + 0.02 * np.sin(9 * offsets[1:]) ** 2 @ [1, 1, 1]
        penalty = dict(zip("abc", task.sample([0, 0.05, 0.15], 3), strict=True))[flags["optimizer"]]
        end = 0.95 - 0.6 * math.tanh(distance + penalty)
        rate = 8 * math.exp(0.5 * offsets[0])
        if self.kind == "slow starters":  # a high rate leads for the first third
            rate = 4 * math.exp(4 * offsets[0])
        if self.kind == "warm-up":
            t = np.maximum(t - 0.15, 0) / 0.85
        start = 0.1 + 0.02 * random.Random(repr(flags)).random()
        curve = start + (end - start) * np.expm1(-rate * t) / math.expm1(-rate)
        if self.kind == "overfitting":  # wide models with little decay lead, and then fall
            excess = max(0, offsets[1] - offsets[2])
            curve = curve + excess * (0.5 * np.exp(-4 * t) * (curve - start) - 0.2 * t)
        return np.where((lr > 0.9) & (np.arange(self.steps) > 1), np.nan, curve)

    def curve(self, flags):
        rng = np.random.default_rng(random.Random(repr(flags)).getrandbits(32))
        deviation = 0.04 if self.kind == "noise" else 0.001
        return self.true_curve(flags) + rng.normal(0, deviation, self.steps)


@functools.cache
def digits():
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    images, labels = load_digits(return_X_y=True)
    return train_test_split(images / 16, labels, train_size=500, test_size=500, random_state=0)


class Trained(Task):
    """Really trained, a step at a time, so that a pruned trial costs only what it ran."""

    draws, climbs, steps = 200, 2, 20

    def curve(self, flags):
        return np.array(list(self.train(flags)))

    def training(self, flags, _seed):
        return self.train(flags), np.full(self.steps, SECONDS / self.steps)


@dataclass(frozen=True)
class Network(Trained):
    """scikit-learn's MLP on the digits. The value is the negative log of the validation loss."""

    flags = {  # noqa: RUF012
        "lr": "loguniform[1e-4:1]",
        "momentum": "uniform[0.0:0.99]",
        "alpha": "loguniform[1e-6:10]",
        "hidden": "logint[8:128]",
        "batch": [50, 100, 250],
        "activation": ["identity", "logistic", "tanh", "relu"],
    }

    def train(self, flags):
        from sklearn.neural_network import MLPClassifier

        x, val_x, y, val_y = digits()
        settings = {"solver": "sgd", "learning_rate_init": flags["lr"], "random_state": 0}
        settings |= {name: flags[name] for name in ("momentum", "alpha", "activation")}
        model = MLPClassifier([flags["hidden"]], batch_size=flags["batch"], **settings)
        for _ in range(self.steps):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                try:
                    model.partial_fit(x, y, classes=range(10))
                    right = model.predict_proba(val_x)[range(len(val_y)), val_y]
                except ValueError:  # its weights are no longer finite
                    right = np.array([np.nan])
            yield -math.log(-np.log(np.maximum(right, 1e-15)).mean())


@dataclass(frozen=True)
class BoostedTrees(Trained):
    """XGBoost on the digits, odd against even. A step is four rounds, and the value is as above."""

    flags = {  # noqa: RUF012
        "eta": "loguniform[1e-3:1]",
        "max_depth": "randint[1:8]",
        "min_child_weight": "loguniform[0.01:30]",
        "subsample": "uniform[0.2:1.0]",
        "colsample_bytree": "uniform[0.05:1.0]",
        "lambda": "loguniform[1e-3:100]",
    }

    def train(self, flags):
        import xgboost

        x, val_x, y, val_y = digits()
        data, held_out = xgboost.DMatrix(x, y % 2), xgboost.DMatrix(val_x, val_y % 2)
        settings = flags | {"objective": "binary:logistic", "nthread": 1, "max_bin": 17}
        model = xgboost.Booster(settings, [data, held_out])
        for step in range(self.steps):
            for tree in range(4 * step, 4 * step + 4):
                model.update(data, tree)
            yield -math.log(float(model.eval(held_out).rpartition(":")[2]))
