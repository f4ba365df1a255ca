"""A scikit-learn MLP on the digits data, with six flags to get right."""

import warnings

from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import guild_raytune

lr = 0.01
momentum = 0.9
alpha = 0.001
hidden = 64
batch = 64
activation = "relu"

warnings.simplefilter("ignore")
images, labels = load_digits(return_X_y=True)
x, val_x, y, val_y = train_test_split(images / 16, labels, random_state=0)
model = MLPClassifier(
    [hidden],
    activation,
    solver="sgd",
    learning_rate_init=lr,
    momentum=momentum,
    alpha=alpha,
    batch_size=batch,
    random_state=0,
)
for _ in range(27):
    model.partial_fit(x, y, classes=range(10))
    guild_raytune.report({"loss": log_loss(val_y, model.predict_proba(val_x))})
