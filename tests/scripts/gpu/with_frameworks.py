"""Trains with dropout in mixed precision. With `dies`, it ends once in the third epoch."""

import json
import os
from pathlib import Path

import torch
from flags import first_time, flag

X = torch.linspace(0, 1, 64)[:, None]
ROWS = [{"x": x, "labels": 2 * x} for x in X]


def begin(epoch):
    if epoch == 2 and flag("dies") and first_time(flag("library")):
        os._exit(1)


def layers():
    return torch.nn.Sequential(torch.nn.Linear(1, 32), torch.nn.Dropout(), torch.nn.Linear(32, 1))


def lightning():
    import pytorch_lightning as pl

    class Net(pl.LightningModule):
        def on_train_epoch_start(self):
            begin(self.current_epoch)

        def training_step(self, batch):
            return (self.layers(batch["x"]).float() - batch["labels"]).square().mean()

        def validation_step(self, batch):
            self.log("val_loss", self.training_step(batch))

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 0.01)

    pl.seed_everything(0)
    model = Net()
    model.layers = layers()
    loader = torch.utils.data.DataLoader(ROWS, 8, shuffle=True, num_workers=2, pin_memory=True)
    trainer = pl.Trainer(max_epochs=5, precision="16-mixed", enable_progress_bar=False)
    trainer.fit(model, loader, torch.utils.data.DataLoader(ROWS, 64))
    return model, trainer.strategy.root_device


def huggingface():
    from transformers import Trainer, TrainerCallback, TrainingArguments, set_seed

    class Net(torch.nn.Module):
        def forward(self, x, labels):
            return {"loss": (self.layers(x).float() - labels).square().mean()}

    class Dies(TrainerCallback):
        def on_epoch_begin(self, args, state, control, **_):
            begin(round(state.epoch))

    set_seed(0)
    model = Net()
    model.layers = layers()
    settings = {"eval_strategy": "epoch", "save_strategy": "epoch", "num_train_epochs": 5}
    settings |= {"fp16": torch.cuda.is_available(), "learning_rate": 0.01, "disable_tqdm": True}
    arguments = TrainingArguments("out", **settings)
    Trainer(model, arguments, train_dataset=ROWS, eval_dataset=ROWS, callbacks=[Dies()]).train()
    return model, arguments.device


def keras():
    os.environ["KERAS_BACKEND"] = "torch"
    import keras

    keras.utils.set_random_seed(0)
    keras.mixed_precision.set_global_policy("mixed_float16")
    hidden = [keras.layers.Dense(32), keras.layers.Dropout(0.5)]
    model = keras.Sequential([keras.Input([1]), *hidden, keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(0.01), "mse")
    dies = keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, _: begin(epoch))
    data = X.numpy(), 2 * X.numpy()
    model.fit(*data, 8, 5, verbose=0, validation_data=data, callbacks=[dies])
    return model, model.weights[0].value.device


trained, device = globals()[flag("library")]()
weights = [each.flatten().tolist() for each in trained.parameters()]
Path("result.json").write_text(json.dumps({"device": device.type, "weights": weights}))
