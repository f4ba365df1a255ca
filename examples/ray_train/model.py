"""The autoencoder and its data, as one Ray Train worker trains them."""

import os

import ray.train
import torch
from ray.train.lightning import RayDDPStrategy, RayLightningEnvironment, prepare_trainer
from torch import nn
from torch.utils.data import DataLoader

try:  # Ray Train uses this package if it is installed
    import lightning.pytorch as pl
except ImportError:
    import pytorch_lightning as pl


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
    def __init__(self, frame, scale, workers):
        super().__init__()
        self.workers = workers
        self.rows = torch.tensor((frame / scale).to_numpy(), dtype=torch.float32)

    def loader(self, rows):
        return DataLoader(
            rows,
            batch_size=32,
            num_workers=self.workers,
            worker_init_fn=lambda _: say_cpus("DataLoader worker"),
        )

    def train_dataloader(self):
        return self.loader(self.rows[128:])

    def val_dataloader(self):
        return self.loader(self.rows[:128])


def fit(config, epochs, loader_workers):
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
    prepare_trainer(trainer).fit(model, Frames(config["frame"], config["scale"], loader_workers))
