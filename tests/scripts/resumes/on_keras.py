import os
import signal
from pathlib import Path

os.environ.setdefault("KERAS_BACKEND", "torch")

import habits
import keras
import numpy as np
import torch._dynamo  # noqa: F401, or each fork would import it

OBJECTIVE = "val_loss"
X, Y, VALIDATION_Y = (each.numpy() for each in (habits.X, habits.Y, habits.VALIDATION_Y))


class KeepsBest(keras.callbacks.Callback):
    def on_train_begin(self, logs):
        self.best = np.inf

    def on_epoch_end(self, epoch, logs):
        if logs["val_loss"] < self.best:
            self.best = logs["val_loss"]
            np.savez("kept.npz", *self.model.get_weights())
        self.model.layers[1].rate *= 0.9

    def on_train_end(self, logs):
        self.last = logs["loss"]
        self.model.set_weights(list(np.load("kept.npz").values()))


class Shuffled(keras.utils.PyDataset):
    def __init__(self):
        super().__init__()
        self.order, self.random = np.arange(12), np.random.default_rng(0)

    def __len__(self):
        return 3

    def __getitem__(self, n):
        rows = self.order[4 * n : 4 * n + 4]
        return X[rows], Y[rows]

    def on_epoch_end(self):
        self.random.shuffle(self.order)


def stream():
    random = np.random.default_rng(0)
    while True:
        rows = random.choice(12, 4)
        yield X[rows], Y[rows]


def train(case, rate):
    words, kinds = case.split("+"), keras.callbacks
    habits.break_the_disk(words)
    keras.utils.set_random_seed(0)
    if "mixed" in words:
        keras.mixed_precision.set_global_policy("mixed_float16")
    last = keras.layers.Dense(1, kernel_initializer="zeros")
    layers = [keras.Input([1]), keras.layers.Dense(4), keras.layers.Dropout(0.2), last]
    model = keras.Sequential(layers)
    model.compile(keras.optimizers.Adam(rate), "mse")
    if case.startswith("load "):
        model.optimizer.build(model.trainable_variables)
        model.load_weights(case.removeprefix("load "))
        return {"weights": [each.tolist() for each in model.get_weights()]}
    callbacks, seen, by_hand = [], [], KeepsBest()
    if "stops" in words:
        stops = kinds.EarlyStopping(patience=2, restore_best_weights=True)
        callbacks = {"nested": [stops, kinds.ReduceLROnPlateau(patience=1, factor=0.5)]}
    if "best_file" in words:
        callbacks = kinds.ModelCheckpoint(
            "m.weights.h5", save_best_only=True, save_weights_only=True
        )
    if "by_hand" in words:
        note = kinds.LambdaCallback(on_epoch_end=lambda epoch, _: seen.append(epoch))
        callbacks = (by_hand, note, kinds.CSVLogger("log.csv"))
    if "generator" in words:
        rates = (rate / n for n in range(1, 99))
        callbacks = [kinds.LearningRateScheduler(lambda _: next(rates))]
    if "freezes" in words:
        freeze = lambda *_: setattr(layers[1], "trainable", False)  # noqa: E731
        callbacks = [kinds.LambdaCallback(on_epoch_end=freeze)]
    if "signalled" in words:
        signal.signal(signal.SIGTERM, lambda *_: setattr(model, "stop_training", True))
        end = kinds.LambdaCallback(
            lambda epoch, _: epoch == 2 and signal.raise_signal(signal.SIGTERM)
        )
        callbacks = [end]
    data = {"x": X, "y": Y, "batch_size": 4}
    if "dataset" in words:
        data = {"x": Shuffled()}
    if "stream" in words:
        data = {"x": stream(), "steps_per_epoch": 2}
    data |= {"validation_data": (X, VALIDATION_Y), "verbose": 0}
    history = model.fit(**data, epochs=habits.EPOCHS, callbacks=callbacks)
    if "best_file" in words:
        model.load_weights("m.weights.h5")
    if "by_hand" in words:
        seen.append(Path("log.csv").read_text())
    if "twice" in words:
        model.fit(**data, epochs=1)
    return {
        "weights": [each.tolist() for each in model.get_weights()],
        "returned": [history.history, history.epoch, seen, getattr(by_hand, "last", None)],
        "rate": float(model.optimizer.learning_rate.numpy()),
    }
