"""Notices a trial that writes over another trial's file, and first saves that file."""

import contextlib
import fcntl
import functools
import hashlib
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from guild_raytune.client import connection
from guild_raytune.compat import patching

# Libraries keep caches and locks there, and share them on purpose.
_NOT_OUTPUT = re.compile(r"^/(dev|proc|sys)/|/\.|cache|torchinductor|\.(lock|pid)$", re.IGNORECASE)
_CACHE_VARIABLE = re.compile(r"_HOME$|CACHE|^MPLCONFIGDIR$")
# These write from compiled code, which Python's audit events do not show. Each has the module, the
# function, and the position and name of its path.
_SAVERS = (
    ("torch.serialization", "_open_zipfile_writer", 0, "name_or_buffer"),
    ("safetensors.torch", "save_file", 1, "filename"),
    ("xgboost.core", "Booster.save_model", 1, "fname"),
    ("lightgbm.basic", "Booster.save_model", 1, "filename"),
    ("catboost.core", "CatBoost.save_model", 1, "fname"),
    ("keras", "Model.save", 1, "filepath"),
    ("keras", "Model.save_weights", 1, "filepath"),
)
_MOST_FILES = 1000  # of one process, beyond which it is filling a cache
_noted: set[str] = set()


def watch() -> None:
    """For each Python process of a trial."""
    sys.addaudithook(_on_audit)
    for module, function, position, keyword in _SAVERS:
        patching.after_import(module, functools.partial(_watch_saver, function, position, keyword))


def _on_audit(event: str, args: tuple[Any, ...]) -> None:
    if event == "open" and args[2] & os.O_TRUNC:
        _before_writing(args[0])
    elif event == "os.rename" and not os.path.islink(args[1]):
        _before_writing(args[1])


def _watch_saver(function: str, position: int, keyword: str, module: Any) -> None:
    def save(their_own: Any, *args: Any, **kwargs: Any) -> Any:
        _before_writing(args[position] if len(args) > position else kwargs.get(keyword))
        return their_own(*args, **kwargs)

    *owners, name = function.split(".")
    with contextlib.suppress(AttributeError):  # another version, or a project's own module
        patching.wrap(functools.reduce(getattr, owners, module), name, save)


def _before_writing(file: Any) -> None:
    if not isinstance(file, str | bytes | os.PathLike):
        return
    with contextlib.suppress(OSError, ValueError):  # it must never fail the script's own write
        path = os.path.realpath(os.fsdecode(file))
        if _is_shared_output(path):
            _claim(path)


def _is_shared_output(path: str) -> bool:
    own = os.path.basename(os.environ.get("RUN_DIR", ""))[:8]
    if own in path or _NOT_OUTPUT.search(path):
        return False
    if len(_noted) > _MOST_FILES and path not in _noted:
        return False
    caches = (value for name, value in os.environ.items() if _CACHE_VARIABLE.search(name))
    return not any(value and Path(path).is_relative_to(value) for value in caches)


def _claim(path: str) -> None:
    trial = connection.current()
    if not (trial.run_dir and trial.context.claims):
        return
    _noted.add(path)
    folder, own = Path(trial.context.claims), trial.run_dir.name[:8]
    folder.mkdir(exist_ok=True)
    with (folder / hashlib.sha256(os.fsencode(path)).hexdigest()[:16]).open("a+") as claim:
        fcntl.flock(claim, fcntl.LOCK_EX)
        claim.seek(0)
        if (owner := claim.read()) == own:
            return
        claim.truncate(0)
        claim.write(own)
        if owner and os.path.isfile(path):
            copy = folder / owner / os.path.relpath(path, "/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
            trial.send(overwrites=path, owner=owner, copy=str(copy))
