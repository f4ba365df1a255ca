"""The work of the race: an ordinary Lightning script that trains an MLP on the digits data."""

import argparse

import pytorch_lightning as pl
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split


class Mlp(pl.LightningModule):
    def __init__(self, lr, hidden):
        super().__init__()
        self.lr = lr
        self.layers = nn.Sequential(nn.Linear(64, hidden), nn.ReLU(), nn.Linear(hidden, 10))

    def training_step(self, batch):
        return nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

    def validation_step(self, batch):
        self.log("val/loss", self.training_step(batch))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=self.lr)


def train(lr, hidden):
    pl.seed_everything(0)
    images, labels = load_digits(return_X_y=True)
    whole = TensorDataset(torch.tensor(images / 16).float(), torch.tensor(labels))
    first, second = random_split(whole, [0.8, 0.2])
    trainer = pl.Trainer(max_epochs=6)
    trainer.fit(Mlp(lr, hidden), DataLoader(first, 32, shuffle=True), DataLoader(second, 256))
    return trainer.callback_metrics["val/loss"].item()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--hidden", type=int, default=64)
    train(**vars(parser.parse_args()))
