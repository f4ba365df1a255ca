import copy
import math

import habits
import pytorch_lightning as pl
import torch
import torch._dynamo
import torch.utils.tensorboard
import torchmetrics
from torch.utils.data import DataLoader

OBJECTIVE = "val_loss"


class Net(pl.LightningModule):
    def __init__(self, words=(), rate=0.1):
        super().__init__()
        self.words, self.rate, self.layers = words, rate, habits.layers()
        self.lowest, self.epochs_begun = torchmetrics.MinMetric(), 0

    def loss(self, batch):
        return (self.layers(batch["x"]).float() - batch["labels"]).square().mean()

    def on_train_epoch_start(self):
        self.epochs_begun += 1

    def training_step(self, batch):
        return self.loss(batch)

    def validation_step(self, batch):
        self.log("val_loss", loss := self.loss(batch), batch_size=12)
        self.lowest(loss)

    def on_save_checkpoint(self, checkpoint):
        if "unpicklable" in self.words:
            checkpoint["function"] = lambda: torch.rand(1)
            checkpoint["function"]()

    def configure_optimizers(self):
        optimizer, kinds = torch.optim.Adam(self.parameters(), self.rate), torch.optim.lr_scheduler
        if "stops" in self.words:
            plateau = kinds.ReduceLROnPlateau(optimizer, patience=0, factor=0.5)
            return {"optimizer": optimizer, "lr_scheduler": plateau, "monitor": "val_loss"}
        if "steps" in self.words:
            cycle = kinds.OneCycleLR(optimizer, self.rate, total_steps=12)
            return [optimizer], [{"scheduler": cycle, "interval": "step"}]
        if "gamma" in self.words:
            return [optimizer], [kinds.ExponentialLR(optimizer, 1 - self.rate)]
        return optimizer


class KeepsBest(pl.Callback):
    def on_train_start(self, trainer, module):
        self.best = math.inf

    def on_train_epoch_end(self, trainer, module):
        if trainer.callback_metrics["val_loss"] < self.best:
            self.best = float(trainer.callback_metrics["val_loss"])
            self.weights = copy.deepcopy(module.state_dict())
        module.layers[1].p *= 0.9
        trainer.gradient_clip_val = 1 / (1 + trainer.current_epoch)
        module.layers[0].requires_grad_(trainer.current_epoch < 1)

    def on_train_end(self, trainer, module):
        module.load_state_dict(self.weights)


def train(case, rate):
    words, kinds = case.split("+"), pl.callbacks
    habits.break_the_disk(words)
    if case.startswith("load "):
        return {"weights": habits.weights(Net.load_from_checkpoint(case.removeprefix("load ")))}
    pl.seed_everything(0)
    model, callbacks = Net(words, rate), []
    settings = {"max_epochs": habits.EPOCHS, "enable_progress_bar": False, "logger": False}
    settings |= {"enable_checkpointing": False, "enable_model_summary": False}
    if "stops" in words:
        best = kinds.ModelCheckpoint(monitor="val_loss", save_last=True)
        callbacks = [kinds.EarlyStopping("val_loss", patience=2), best]
        settings |= {"enable_checkpointing": True, "logger": True}
    if "by_hand" in words:
        callbacks = [KeepsBest()]
    if "averaged" in words:
        callbacks = [kinds.StochasticWeightAveraging(0.01, 2, annealing_epochs=2)]
    if "generator" in words:
        model.numbers = (n for n in range(9))
    if "finder" in words:
        callbacks = [
            kinds.LearningRateFinder(1e-3, 1e-2, 30, early_stop_threshold=None, attr_name="rate")
        ]
    if "steps" in words:
        settings |= {"max_epochs": -1, "max_steps": 11}
    if "reloads" in words:
        settings["reload_dataloaders_every_n_epochs"] = 3
    if "mixed" in words:
        settings["precision"] = "bf16-mixed"
    loading = {"num_workers": 1, "persistent_workers": True} if "workers" in words else {}
    validation = DataLoader(habits.Rows(habits.VALIDATION_Y), 12, **loading)
    if "seeded" in words:
        loading["generator"] = torch.Generator().manual_seed(1)
    loader = DataLoader(
        habits.Rows(habits.Y, "noisy" in words),
        habits.batch_size(words, rate),
        shuffle=True,
        **loading,
    )
    trainer = pl.Trainer(callbacks=callbacks, **settings)
    trainer.fit(model, loader, val_dataloaders=validation, ckpt_path=None)
    returned = [trainer.current_epoch, trainer.global_step, model.epochs_begun]
    returned += [float(trainer.callback_metrics["val_loss"]), float(model.lowest.compute())]
    if "stops" in words:
        trainer.validate(dataloaders=validation, ckpt_path="best", verbose=False)
    if "twice" in words:
        pl.Trainer(**settings | {"max_epochs": 1}).fit(model, loader, validation)
    return {
        "weights": habits.weights(model),
        "returned": returned,
        "gamma": [vars(each.scheduler).get("gamma") for each in trainer.lr_scheduler_configs],
        "rate": trainer.optimizers[0].param_groups[0]["lr"],
    }
