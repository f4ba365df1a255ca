"""A LightningModule and a LightningDataModule, with no training script around them."""

import pytorch_lightning as pl
import torch
from sklearn.datasets import load_diabetes
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split


class Net(pl.LightningModule):
    def __init__(self, lr=0.01, width=32, dropout=0.0):
        super().__init__()
        self.save_hyperparameters()
        self.layers = nn.Sequential(
            nn.Linear(10, width), nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, 1)
        )

    def loss(self, batch):
        features, target = batch
        return nn.functional.mse_loss(self.layers(features).squeeze(1), target)

    def training_step(self, batch):
        return self.loss(batch)

    def validation_step(self, batch):
        self.log("val/loss", self.loss(batch))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=self.hparams.lr)


class Data(pl.LightningDataModule):
    def __init__(self, batch_size=32):
        super().__init__()
        self.batch_size = batch_size
        tensors = (torch.tensor(part).float() for part in load_diabetes(return_X_y=True))
        whole = TensorDataset(*((part - part.mean(0)) / part.std(0) for part in tensors))
        self.train, self.val = random_split(whole, [0.8, 0.2], torch.Generator().manual_seed(0))

    def train_dataloader(self):
        return DataLoader(self.train, self.batch_size, shuffle=True)

    def val_dataloader(self):
        return DataLoader(self.val, 128)
