"""The libraries' functions that write from compiled code, which Python's audit events miss."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from guild_raytune.compat import patching

# Each has the module, the function, and the position and name of its path.
_SAVERS = (
    ("torch.serialization", "_open_zipfile_writer", 0, "name_or_buffer"),
    ("safetensors.torch", "save_file", 1, "filename"),
    ("xgboost.core", "Booster.save_model", 1, "fname"),
    ("lightgbm.basic", "Booster.save_model", 1, "filename"),
    ("catboost.core", "CatBoost.save_model", 1, "fname"),
    ("pyarrow.parquet", "write_table", 1, "where"),
    ("keras", "Model.save", 1, "filepath"),
    ("keras", "Model.save_weights", 1, "filepath"),
    ("pyarrow.feather", "write_feather", 1, "dest"),
    ("cv2", "imwrite", 0, "filename"),
    ("h5py", "File.__init__", 1, "name"),
)

_notes: list[Callable[[Any], None]] = []


def before_each(note: Callable[[Any], None]) -> None:
    """`note` gets what the function was given as its path. Notes are called in this order."""
    if not _notes:
        for module, function, position, keyword in _SAVERS:
            patching.after_import(module, functools.partial(_watch, function, position, keyword))
    _notes.append(note)


def _watch(function: str, position: int, keyword: str, module: Any) -> None:
    def save(their_own: Any, *args: Any, **kwargs: Any) -> Any:
        mode = args[2] if len(args) > 2 else kwargs.get("mode", "r")
        if not (function == "File.__init__" and mode == "r"):
            for note in _notes:
                note(args[position] if len(args) > position else kwargs.get(keyword))
        return their_own(*args, **kwargs)

    *owners, name = function.split(".")
    with contextlib.suppress(AttributeError):  # another version, or a project's own module
        patching.wrap(functools.reduce(getattr, owners, module), name, save)
