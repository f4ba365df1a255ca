"""Made-up trainings whose length, speed, noise, warm-up or decay depend on their flags."""

import math
import random
from dataclasses import dataclass

import numpy as np
from recorded import SECONDS
from tasks import Task

_EXTRA_FLAGS = {
    "batch size": {"b": [8, 16, 32, 64, 128]},
    "epochs": {"e": "randint[5:60]"},
    "speed": {},
    "needless cost": {},
    "uneven noise": {},
    "own warm-up": {"w": "uniform[0.0:0.4]"},
    "decay": {"d": ["constant", "cosine", "late"]},
    "patience": {"eta": "loguniform[0.03:0.6]"},
}
KINDS = tuple(_EXTRA_FLAGS)


@dataclass(frozen=True)
class Awkward(Task):
    """The script prints no length. In each kind, the best trainings look poor at first."""

    kind: str
    number: int

    @property
    def flags(self):
        usual = {"lr": "loguniform[1e-5:1]", "width": "logint[8:1024]", "x": "uniform[0.0:1.0]"}
        return usual | {"unused": "uniform[0.0:1.0]"} | _EXTRA_FLAGS[self.kind]

    @property
    def steps(self):
        return {"batch size": 100, "epochs": 60, "patience": 137}.get(self.kind, 30)

    @property
    def mean_steps(self):
        return {"batch size": 38.6, "epochs": 32.5, "patience": 46}.get(self.kind, 30)

    @property
    def rank_by(self):
        return "best" if self.kind == "patience" else "last"

    @property
    def is_timed(self):
        return self.kind in ("speed", "needless cost")

    def true_curve(self, flags):
        task = random.Random(self.number)
        length = 800 // flags["b"] if "b" in flags else flags.get("e", 30)
        if "eta" in flags:
            length = round(4 / flags["eta"])
        t = np.arange(1, length + 1) / length
        lr, width = 1 + math.log10(flags["lr"]) / 5, math.log(flags["width"] / 8, 128)
        best_width = 1 if self.kind == "speed" else task.uniform(0.3, 0.8)
        offsets = np.array([lr, width, flags["x"]]) - [
            task.uniform(0.3, 0.7),
            best_width,
            task.random(),
        ]
        distance = offsets**2 @ [6, 1, 1] + 3 / length
        rate = 7 * math.exp(offsets[0])
        if "w" in flags:
            distance += 0.6 * (0.4 - flags["w"])
            t = np.maximum(t - flags["w"], 0.05 * t) / (1 - flags["w"])
        if flags.get("d") == "constant":
            distance += 0.15
        end = 0.95 - 0.6 * math.tanh(distance)
        curve = 0.1 + (end - 0.1) * np.expm1(-rate * t) / math.expm1(-rate)
        held_back = {"cosine": np.cos(t * math.pi / 2) ** 2, "late": t < 0.8}.get(flags.get("d"), 0)
        curve -= 0.2 * held_back * (curve - 0.1)
        if "eta" in flags:  # as boosted trees do, it goes on for a while after its best round
            return np.append(curve, curve[-1] - 0.002 * np.arange(1, 5))
        return curve

    def training(self, flags, seed):
        curve = self.true_curve(flags)
        rng = np.random.default_rng(random.Random(f"{seed} {flags}").getrandbits(32))
        deviation = 0.002
        if self.kind == "uneven noise":
            deviation = 0.01 + 0.1 * flags["x"]
        seconds = SECONDS / self.mean_steps
        if self.is_timed:
            seconds *= (flags["width"] / 330) ** 2
        return curve + rng.normal(0, deviation, len(curve)), np.full(len(curve), seconds)
