"""Scores a saved model on the digits that no search has seen."""

import pickle
from pathlib import Path

from sklearn.datasets import load_digits

images, labels = load_digits(return_X_y=True)
model = pickle.loads(Path("model.pkl").read_bytes())
print(f"test_acc: {model.score(images[1400:] / 16, labels[1400:]):.4f}")
