"""Trains a small network on the digits. It prints its loss each epoch, and saves the model."""

import argparse
import pickle
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.001)
parser.add_argument("--hidden", type=int, default=32)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

images, labels = load_digits(return_X_y=True)
images = images / 16
model = MLPClassifier(
    [args.hidden], learning_rate_init=args.lr, batch_size=16, random_state=args.seed
)

for epoch in range(20):
    model.partial_fit(images[:1000], labels[:1000], classes=range(10))
    val_loss = log_loss(labels[1000:1400], model.predict_proba(images[1000:1400]))
    print(f"epoch {epoch} val_loss: {val_loss:.4f}")

Path("model.pkl").write_bytes(pickle.dumps(model))
