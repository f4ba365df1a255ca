"""A plain script that knows nothing of Guild or Ray. It prints its loss after each epoch."""

import argparse

from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.001)
parser.add_argument("--hidden", type=int, default=32)
parser.add_argument("--epochs", type=int, default=40)
args = parser.parse_args()

images, labels = load_digits(return_X_y=True)
x, val_x, y, val_y = train_test_split(images / 16, labels, random_state=0)
model = MLPClassifier([args.hidden], learning_rate_init=args.lr, batch_size=16, random_state=0)

for epoch in range(args.epochs):
    model.partial_fit(x, y, classes=range(10))
    val_loss = log_loss(val_y, model.predict_proba(val_x))
    print(f"epoch {epoch} | loss {model.loss_:.4f} | val_loss {val_loss:.4f}")
