"""The random generators of Python, NumPy and torch, as far as the process has imported them."""

import contextlib
import pickle
import random
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Any


def capture() -> dict[str, Any]:
    state: dict[str, Any] = {"python": random.getstate()}
    if numpy := sys.modules.get("numpy"):
        state["numpy"] = numpy.random.get_state(legacy=False)
    if torch := sys.modules.get("torch"):
        state["torch"] = torch.get_rng_state()
        state["cuda"] = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return state


def restore(state: dict[str, Any]) -> None:
    random.setstate(state["python"])
    if "numpy" in state:
        import_module("numpy").random.set_state(state["numpy"])
    if "torch" in state:
        torch = import_module("torch")
        torch.set_rng_state(state["torch"])
        if state["cuda"]:
            torch.cuda.set_rng_state_all(state["cuda"][: torch.cuda.device_count()])


def fingerprint() -> bytes:
    """It changes when a number is drawn on the CPU."""
    state = capture()
    of_torch = state["torch"].tolist() if "torch" in state else None
    return pickle.dumps([state["python"], state.get("numpy"), of_torch])


@contextlib.contextmanager
def preserved() -> Iterator[None]:
    state = capture()
    try:
        yield
    finally:
        restore(state)
