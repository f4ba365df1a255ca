"""Writes down what a script's parser gave it."""

import json
from pathlib import Path


def dump(values):
    Path("got.json").write_text(json.dumps(values))
    print("loss:", len(json.dumps(values)))
