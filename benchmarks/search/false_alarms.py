"""How often the summary names a second winner on recorded curves: `false_alarms.py FOLDER...`.

Each search draws some rows of a task, and ranks them by their last value, as if their script said
nothing of its model. On a family whose runs deliver their last model, every alarm is a false one.
"""

import json
import math
import sys
from pathlib import Path

import numpy as np

from guild_raytune.core.objective import Objective
from guild_raytune.core.rule import Rule
from guild_raytune.metrics import values
from guild_raytune.search import other_winners
from guild_raytune.search.trial_state import TrialData

SEARCHES, TRIALS = 100, 20


def trials_of(task, objective, rng):
    curves, lengths = task["curves"], task["lengths"]
    for row in rng.choice(len(curves), min(TRIALS, len(curves)), replace=False):
        record = values.Record()
        record.curve.extend(curves[row, rng.integers(curves.shape[1]), : lengths[row]])
        found = values.of(record, objective)
        if found.by_rule:
            metrics = {objective.name: record.curve[-1]}
            yield TrialData(str(row), int(row), {}, objective, metrics=metrics, values=found)


def main(folder):
    meta = json.loads((folder / "meta.json").read_text())
    objective, rule = Objective("val_score", meta["direction"].startswith("max")), Rule()
    rng, searches, differ, alarms = np.random.default_rng(0), 0, 0, 0
    for name in meta["tasks"]:
        task = dict(np.load(folder / f"{name}.npz"))
        for _ in range(math.ceil(SEARCHES / len(meta["tasks"]))):
            trials = list(trials_of(task, objective, rng))
            trials.sort(key=lambda trial: objective.loss(trial.value(rule)))
            by_best = min(trials, key=lambda trial: objective.loss(trial.value(Rule(("best",)))))
            searches += 1
            differ += by_best is not trials[0]
            alarms += bool(other_winners.find([[trial] for trial in trials], rule))
    print(f"{folder.name}: {searches} searches, best and last differ in {differ}, alarms {alarms}")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        main(Path(argument))
