"""What the name of a file or a folder says of it: that a training reads it, or leaves it behind."""

import os
import re

INPUT = frozenset(
    """annotations backbone cache corpus data dataset datasets embeddings features init input
    inputs pretrained processed raw teacher tokenizer vocab""".split()
)
_SPLITS = frozenset("dev images labels test train val valid validation".split())
_OUTPUT = frozenset(
    """artifacts backup backups best checkpoint checkpoints ckpt ckpts exp experiment experiments
    exps final history last latest log logs metrics mlruns model models multirun out output
    outputs preds predictions result results run runs save saved saves snapshot snapshots state tb
    tensorboard wandb weights""".split()
)
DATABASES = (".db", ".sqlite", ".sqlite3")
_MODELS = (".ckpt", ".joblib", ".keras", ".onnx", ".pt", ".pth", ".safetensors", ".tar")
# With any other ending, a name alone is too little: `run_01.csv` may be one of the data's files.
_STATES = (".bin", ".h5", ".hdf5", ".json", ".log", ".npy", ".npz", ".pickle", ".pkl", ".zip")


def words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def is_input(path: str) -> bool:
    """Whether any part of the path says so."""
    return bool(words(path) & INPUT)


def is_output(path: str) -> bool:
    """By its last part alone."""
    name = os.path.basename(path)
    if is_input(name):
        return False
    is_model = name.endswith(_MODELS + DATABASES) and not words(name) & _SPLITS
    return is_model or bool(words(name) & _OUTPUT)


def is_state(path: str) -> bool:
    """Whether it is a file from which a script might go on."""
    return is_output(path) and path.endswith(_MODELS + DATABASES + _STATES)
