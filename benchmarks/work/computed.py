"""The work of the race, behind a parser that is not made of literals."""

import argparse
import os

import torch
from mlp import train

DEFAULTS = {"lr": 0.01, "hidden": 2**6}
ACTIVATIONS = {"relu": torch.nn.ReLU}


def truth(text):
    return text.lower() == "true"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for name, value in DEFAULTS.items():
        parser.add_argument(f"--{name}", type=type(value), default=value)
    parser.add_argument("--activation", choices=list(ACTIVATIONS), default="relu")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--verbose", type=truth, default=False)
    args = parser.parse_args()
    train(args.lr, args.hidden)
