"""A script that saves checkpoints, and so can be paused, copied and resumed."""

import pickle
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import guild_raytune

lr = 0.01
epochs = 16

images, labels = load_digits(return_X_y=True)
x, val_x, y, val_y = train_test_split(images / 16, labels, random_state=0)

done, model = 0, SGDClassifier("log_loss", learning_rate="constant", random_state=0)
if checkpoint := guild_raytune.last_checkpoint():
    done, model = pickle.loads(checkpoint.read_bytes())
model.eta0 = lr  # after loading, so that a changed flag takes effect

for epoch in range(done, epochs):
    model.partial_fit(x, y, classes=range(10))
    Path("model.pkl").write_bytes(pickle.dumps((epoch + 1, model)))
    loss = log_loss(val_y, model.predict_proba(val_x))
    guild_raytune.report({"val/loss": loss}, checkpoint="model.pkl")
