"""What the test scripts share: their flags, and gates that a test opens."""

import json
import os
import time
from pathlib import Path

GATES = Path(os.environ.get("GATES", "."))


def flag(name, default=None):
    text = os.environ.get(f"FLAG_{name.upper()}")
    try:
        return json.loads(text) if text else default
    except ValueError:
        return text


def wait_for(name="gate"):
    while not (GATES / name).exists():
        time.sleep(0.02)


def first_time(name):
    try:
        (GATES / name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
