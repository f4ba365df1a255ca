"""Tells the runner when a script writes a model, which shows which of its models it keeps."""

import contextlib
import inspect
import itertools
import os
import re
import sys
from typing import Any

from guild_raytune.client import connection, savers

# These are matched against a file's name and that of its folder.
_MODEL = re.compile(
    r"(?i)model|best|ckpt|checkpoint|weights|\.(pth?|safetensors|h5|keras|joblib|onnx|msgpack)\b"
)
_MAYBE_MODEL = re.compile(r"(?i)\bnet(work)?\b|\.(npz|pkl|pickle)$")
_OTHER = re.compile(
    r"(?i)cache|(result|history|metric|pred|config|args|optim|sched|tfevents)[^/]*$"
    r"|\.(png|jpe?g|svg|pdf|log|csv|md|py|ya?ml|lock)$"
)
_MOST = 5000  # of one process, beyond which it is storing data

_count, _maybe_count = itertools.count(), itertools.count()
_held: dict[str, list[str]] = {}  # by path, the ids of the evaluations whose weights it has


def watch() -> None:
    """For each Python process of a trial."""
    sys.addaudithook(_on_audit)
    savers.before_each(_note)


def note_holding(file: Any, evaluations: list[str]) -> None:
    """For a path or an open file that is about to be written."""
    path = _path(getattr(file, "name", None) if hasattr(file, "write") else file)
    if path and (evaluations or path in _held):
        _held[path] = evaluations
        _note(path)


def _on_audit(event: str, args: tuple[Any, ...]) -> None:
    if event == "open" and args[2] & os.O_TRUNC:
        caller = getattr(inspect.currentframe(), "f_back", None)
        _note(args[0], is_saved=bool(caller and caller.f_code.co_name == "save"))
    elif event in ("os.rename", "shutil.copyfile"):
        if (source := _path(args[0])) in _held:
            _held[_path(args[1])] = _held[source]
        _note(args[1])
    if event in ("os.remove", "os.rename") and (path := _path(args[0])) in _held:
        del _held[path]
        _send("removed", path)


def _path(file: Any) -> str:
    with contextlib.suppress(OSError, ValueError, TypeError):  # such as a descriptor
        return os.path.abspath(os.fsdecode(file))
    return ""


def _note(file: Any, is_saved: bool = False) -> None:
    """`is_saved` if a function named `save` opens it, so that it may be a model by any name."""
    path = _path(file)
    name = _name(path)
    if path not in _held and _OTHER.search(name):
        return
    if path in _held or _MODEL.search(name):
        if next(_count) < _MOST:
            _send("written", path, holds=_held.get(path, []))
    elif (is_saved or _MAYBE_MODEL.search(name)) and next(_maybe_count) < _MOST:
        _send("written", path, holds=None)


def _name(path: str) -> str:
    return "/".join(path.split("/")[-2:])


def _send(what: str, path: str, **more: Any) -> None:
    with contextlib.suppress(Exception):  # it must never fail the script's own call
        if (trial := connection.current()).follows_models and trial.run_dir:
            name = _name(path).removeprefix(f"{trial.run_dir.name}/")
            trial.send_in_order(**{what: name}, **more)
