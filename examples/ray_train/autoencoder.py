"""A Tuner whose trials train a Lightning autoencoder through Ray Train, with several workers."""

import os

import numpy as np
import pandas as pd
import ray.train
import torch
from ray import tune
from ray.train.lightning import RayDDPStrategy, RayLightningEnvironment, prepare_trainer
from ray.train.torch import TorchTrainer
from ray.tune.integration.ray_train import TuneReportCallback
from ray.tune.schedulers import ASHAScheduler
from torch import nn
from torch.utils.data import DataLoader

try:  # Ray Train uses this package if it is installed
    import lightning.pytorch as pl
except ImportError:
    import pytorch_lightning as pl

samples = 4
epochs = 4
workers = 2
cpus_per_worker = 1
gpus_per_worker = 0
loader_workers = 1


class Autoencoder(pl.LightningModule):
    def __init__(self, width, lr):
        super().__init__()
        self.lr = lr
        self.layers = nn.Sequential(nn.Linear(width, 3), nn.Linear(3, width))

    def training_step(self, batch):
        return nn.functional.mse_loss(self.layers(batch), batch)

    def validation_step(self, batch):
        self.log("val/loss", self.training_step(batch), sync_dist=True)

    def on_validation_end(self):
        ray.train.report({"val/loss": self.trainer.callback_metrics["val/loss"].item()})

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=self.lr)


def say_cpus(who):
    print(f"{who} may use CPUs {sorted(os.sched_getaffinity(0))}", flush=True)


class Frames(pl.LightningDataModule):
    def __init__(self, frame, scale):
        super().__init__()
        self.rows = torch.tensor((frame / scale).to_numpy(), dtype=torch.float32)

    def loader(self, rows):
        return DataLoader(
            rows,
            batch_size=32,
            num_workers=loader_workers,
            worker_init_fn=lambda _: say_cpus("DataLoader worker"),
        )

    def train_dataloader(self):
        return self.loader(self.rows[128:])

    def val_dataloader(self):
        return self.loader(self.rows[:128])


def train_loop(config):
    say_cpus(f"Train worker {ray.train.get_context().get_world_rank()}")
    trainer = pl.Trainer(
        max_epochs=epochs,
        devices="auto",
        strategy=RayDDPStrategy(),
        plugins=[RayLightningEnvironment()],
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    model = Autoencoder(config["frame"].shape[1], config["lr"])
    prepare_trainer(trainer).fit(model, Frames(config["frame"], config["scale"]))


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
