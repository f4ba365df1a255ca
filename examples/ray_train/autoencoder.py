"""A Tuner whose trials train a Lightning autoencoder through Ray Train, with several workers."""

import os

import numpy as np
import pandas as pd
import ray.train
from ray import tune
from ray.train.torch import TorchTrainer
from ray.tune.integration.ray_train import TuneReportCallback
from ray.tune.schedulers import ASHAScheduler

samples = 4
epochs = 4
workers = 2
cpus_per_worker = 1
gpus_per_worker = 0
loader_workers = 1


def train_loop(config):
    import model  # here, so that only the workers spend time on importing Lightning

    model.fit(config, epochs, loader_workers)


def drive(config):
    resources = {"CPU": cpus_per_worker} | ({"GPU": gpus_per_worker} if gpus_per_worker else {})
    TorchTrainer(
        train_loop,
        train_loop_config=config,
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers, resources_per_worker=resources, use_gpu=gpus_per_worker > 0
        ),
        run_config=ray.train.RunConfig(
            name=f"train-{tune.get_context().get_trial_id()}",
            storage_path=config["storage"],
            callbacks=[TuneReportCallback()],
        ),
    ).fit()


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(640, 3)) @ rng.normal(size=(3, 12)))
    constants = {"frame": frame, "scale": frame.std(), "storage": os.path.abspath("train_results")}
    tune.Tuner(
        drive,
        param_space={"lr": tune.loguniform(1e-4, 1e-1), **constants},
        tune_config=tune.TuneConfig(
            metric="val/loss",
            mode="min",
            num_samples=samples,
            scheduler=ASHAScheduler(max_t=epochs, reduction_factor=2),
        ),
    ).fit()
