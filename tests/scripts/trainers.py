"""A Hugging Face Trainer or a Keras fit, of a model with one weight. It can fail once."""

import os

from flags import first_time, flag

ROWS = [{"x": [x / 8], "labels": [x / 4]} for x in range(8)]
lr, epochs = flag("lr"), 4


def fail_once(epoch):
    if epoch == flag("fail_at") and first_time(os.environ["RUN_ID"]):
        raise RuntimeError("a passing fault")


def with_huggingface():
    import torch
    from transformers import Trainer, TrainerCallback, TrainingArguments, set_seed

    class Line(torch.nn.Linear):
        def forward(self, x, labels):
            return {"loss": (super().forward(x) - labels).square().mean()}

    class Fault(TrainerCallback):
        def on_epoch_begin(self, args, state, control, **_):
            fail_once(state.epoch)

    set_seed(0)
    settings = {"eval_strategy": "epoch", "save_strategy": "no", "per_device_train_batch_size": 2}
    args = TrainingArguments("out", learning_rate=lr, num_train_epochs=epochs, **settings)
    trainer = Trainer(Line(1, 1), args, train_dataset=ROWS, eval_dataset=ROWS, callbacks=[Fault()])
    trainer.train()
    return trainer.evaluate()["eval_loss"]


def with_keras():
    import keras
    import numpy as np

    keras.utils.set_random_seed(0)
    data = [np.array([row[name] for row in ROWS]) for name in ("x", "labels")]
    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(lr), "mse")
    fault = keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, _: fail_once(epoch))
    history = model.fit(*data, 2, epochs, validation_data=data, callbacks=[fault], shuffle=False)
    return history.history["val_loss"][-1]


print("it ends at", repr(globals()[f"with_{flag('library')}"]()))
