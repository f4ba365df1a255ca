"""Two experiments, written as for Ray Tune alone."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from flags import first_time
from ray import tune
from ray.tune.schedulers import ASHAScheduler


def function(config):
    x, checkpoint = config["opt"]["x"], tune.get_checkpoint()
    done = int(Path(checkpoint.path, "step").read_text()) if checkpoint else 0
    print(f"python says x={x}")
    subprocess.run(["echo", f"a child says x={x}"])
    loader = torch.utils.data.DataLoader(
        [0], num_workers=1, collate_fn=lambda _: len(os.sched_getaffinity(0))
    )
    cpus = next(iter(loader))
    if x == 3:
        raise ValueError("three is bad")
    for step in range(done + 1, 5):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "step").write_text(str(step))
            saved = tune.Checkpoint.from_directory(folder) if step == 2 else None
            tune.report({"val": {"loss": np.float32(x + 1 / step)}, "cpus": cpus}, checkpoint=saved)
        if step == 3 and first_time(f"failed-{x}"):
            raise RuntimeError("a passing fault")


class Counter(tune.Trainable):
    def setup(self, config):
        print("set up with", config["gain"])

    def step(self):
        print("stepping with", self.config["gain"])
        return {"score": self.config["gain"] * (self.iteration + 1)}

    def reset_config(self, config):
        return True


class Mine(tune.Callback):
    def on_experiment_end(self, trials, **info):
        print("my callback saw", len(trials))


space = {
    "opt": {"x": tune.grid_search([1, 2, 3]), "kind": torch.optim.Adam},
    "frame": pd.DataFrame(np.zeros((3, 2))),
    "rate": np.float64(0.5),
    "thing": Mine(),
}
tune.Tuner(
    function,
    param_space=space,
    tune_config=tune.TuneConfig(
        metric="val/loss",
        mode="min",
        scheduler=ASHAScheduler(max_t=4),
        max_concurrent_trials=1,
        reuse_actors=True,
    ),
    run_config=tune.RunConfig(
        name="first",
        callbacks=[Mine(), tune.logger.TBXLoggerCallback()],
        failure_config=tune.FailureConfig(max_failures=1),
    ),
).fit()
tune.run(
    Counter,
    name="second",
    config={"gain": tune.grid_search([10, 20])},
    metric="score",
    mode="max",
    stop={"training_iteration": 2},
    reuse_actors=True,
    max_concurrent_trials=1,
)
