"""An ordinary Lightning script. Its loss is x + 1/epoch, and it logs the rate that it trains at."""

import os
from importlib import import_module

import torch
from flags import first_time
from torch.utils.data import DataLoader

x = 0.0
lr = 0.1
epochs = 4
package = "pytorch_lightning"
logger = True
strategy = "auto"
fail_at = 0
fail_after_fit = False
spawn_loader = False

if package == "pytorch_lightning":
    import pytorch_lightning as pl
else:
    pl = import_module(package)


def collate(batch):
    return torch.tensor(batch) * 0 + x


class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))

    def on_train_start(self):
        print(f"rank {self.global_rank} has x={x}, and starts at epoch {self.current_epoch}")

    def training_step(self, batch):
        assert batch[0] == x
        self.log("draw", torch.rand(1), on_step=False, on_epoch=True)
        self.log("rate", self.optimizers().param_groups[0]["lr"], on_step=False, on_epoch=True)
        if self.current_epoch + 1 == fail_at and first_time(os.environ["RUN_ID"]):
            raise RuntimeError("a passing fault")
        return self.weight.square().sum()

    def validation_step(self, batch):
        self.log("val/loss", x + 1 / (self.current_epoch + 1), batch_size=1)
        self.log("age", float(self.current_epoch), batch_size=1)

    def test_step(self, batch):
        self.log("test/loss", x, batch_size=1)
        self.log("val/loss", -x, batch_size=1, logger=False)  # as where it calls validation_step

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=lr)
        return [optimizer], [torch.optim.lr_scheduler.LambdaLR(optimizer, halve)]


def halve(epoch):
    return 0.5**epoch


if __name__ == "__main__":
    torch.manual_seed(0)
    spawned = {"num_workers": 1, "multiprocessing_context": "spawn"} if spawn_loader else {}
    loader = DataLoader([0.0] * 4, batch_size=2, collate_fn=collate)
    trainer = pl.Trainer(
        max_epochs=epochs,
        min_epochs=epochs,
        logger=logger,
        strategy=strategy,
        devices=1 if strategy == "auto" else 2,
        callbacks=[pl.callbacks.ModelCheckpoint(monitor="age")],
    )
    trainer.fit(Model(), DataLoader([0.0] * 4, 2, True, collate_fn=collate, **spawned), loader)
    if fail_after_fit and first_time(os.environ["RUN_ID"]):
        raise RuntimeError("a passing fault")
    if strategy == "auto":
        trainer.test(dataloaders=loader, ckpt_path="best")
    print("the best age is", trainer.checkpoint_callback.best_model_score)
    print("the script ran to its end")
