"""Trainings that overfit, and keep their best model. `delivers.py LIBRARY PATH` scores a saved one.

One weight walks past the validation optimum at 1. With lr=0.5 it hits it, and ends far from it.
"""

import os
import sys

import numpy as np

LR = float(os.environ.get("FLAG_LR", 0))


def lightning(path=None):
    import pytorch_lightning as pl
    import torch

    class Walk(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.w = torch.nn.Parameter(torch.zeros(()))

        def training_step(self, *_):
            return (self.w - 50).abs()

        def validation_step(self, *_):
            self.log("val_loss", (self.w - 1).abs() + 0.01, batch_size=1)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), LR)

    if path:
        return abs(Walk.load_from_checkpoint(path).w.item() - 1) + 0.01
    data = torch.utils.data.DataLoader(torch.ones(3))
    callbacks = [
        pl.callbacks.EarlyStopping("val_loss"),
        pl.callbacks.ModelCheckpoint(monitor="val_loss"),
    ]
    options = {"enable_progress_bar": False, "logger": False, "val_check_interval": 0.34}
    return pl.Trainer(max_epochs=9, callbacks=callbacks, **options).fit(Walk(), data, data)


def huggingface(path=None):
    import safetensors.torch
    import torch
    import transformers

    class Walk(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.w = torch.nn.Parameter(torch.zeros(()))

        def forward(self, labels):
            return {"loss": (self.w - labels[0]).abs() + 0.01}

    if path:
        return abs(safetensors.torch.load_file(f"{path}/model.safetensors")["w"].item() - 1) + 0.01
    options = {"eval_strategy": "epoch", "save_strategy": "epoch", "load_best_model_at_end": True}
    options |= {"optim": "sgd", "lr_scheduler_type": "constant", "max_grad_norm": 0}
    args = transformers.TrainingArguments("out", learning_rate=LR, num_train_epochs=8, **options)
    data = {"train_dataset": [{"labels": 50.0}], "eval_dataset": [{"labels": 1.0}]}
    trainer = transformers.Trainer(Walk(), args, **data)
    trainer.train()
    return print("held out: eval_loss =", trainer.evaluate([{"labels": 0.9}])["eval_loss"])


def keras(path=None):
    os.environ["KERAS_BACKEND"] = "torch"
    import keras

    def make():
        layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
        model = keras.Sequential([keras.Input((1,)), layer])
        model.compile(keras.optimizers.SGD(LR), "mae")
        return model

    x, model = np.ones((4, 1), "float32"), make()
    if path:
        model.load_weights(path)
        return model.evaluate(x, 1.01 * x, verbose=0)
    stop = keras.callbacks.EarlyStopping(patience=3, restore_best_weights=True)
    return model.fit(x, 50 * x, validation_data=(x, 1.01 * x), epochs=30, callbacks=[stop])


def lightgbm(path=None):
    import lightgbm

    x = np.repeat([[0.0], [1.0]], 50, axis=0)
    y, held_out = 8 * x[:, 0] - 4, 4 * x[:, 0] - 2 + np.tile([-0.1, 0.1], 50)
    if path:
        return np.mean((lightgbm.Booster(model_file=path).predict(x) - held_out) ** 2)
    callbacks = [lightgbm.early_stopping(3), lightgbm.log_evaluation()]
    params = {"objective": "l2", "learning_rate": LR, "verbose": -1}
    valid = [lightgbm.Dataset(x, held_out)]
    model = lightgbm.train(params, lightgbm.Dataset(x, y), 50, valid, callbacks=callbacks)
    return model.save_model("model.txt")


if __name__ == "__main__":
    if sys.argv[1:3] and os.path.exists(sys.argv[-1]):
        print(globals()[sys.argv[1]](sys.argv[2]))
    else:
        globals()[os.environ["FLAG_LIBRARY"]]()
