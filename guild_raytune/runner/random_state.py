"""The random generators of Python, NumPy and torch, as far as the process has imported them."""

import pickle
import random
import sys
from pathlib import Path
from typing import Any


def save(path: Path) -> None:
    state: dict[str, Any] = {"python": random.getstate()}
    if numpy := sys.modules.get("numpy"):
        state["numpy"] = numpy.random.get_state()
    if torch := sys.modules.get("torch"):
        state["torch"] = torch.get_rng_state()
        state["cuda"] = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    path.write_bytes(pickle.dumps(state))


def restore(path: Path) -> None:
    """An older checkpoint has no such file, nor has a worker that resizing added."""
    if not path.exists():
        return
    state = pickle.loads(path.read_bytes())
    random.setstate(state["python"])
    if "numpy" in state:
        sys.modules["numpy"].random.set_state(state["numpy"])
    if "torch" in state:
        torch = sys.modules["torch"]
        torch.set_rng_state(state["torch"])
        torch.cuda.set_rng_state_all(state["cuda"][: torch.cuda.device_count()])
