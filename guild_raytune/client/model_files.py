"""Tells the runner when a script writes a model, which shows which of its models it keeps."""

import contextlib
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
_OTHER = re.compile(
    r"(?i)cache|(result|history|metric|pred|config|args|tfevents)[^/]*$"
    r"|\.(png|jpe?g|svg|pdf|log|csv|md|py|ya?ml|lock)$"
)
_MOST = 5000  # of one process, beyond which it is storing data

_count = itertools.count()


def watch() -> None:
    """For each Python process of a trial."""
    sys.addaudithook(_on_audit)
    savers.before_each(_note)


def _on_audit(event: str, args: tuple[Any, ...]) -> None:
    if event == "open" and args[2] & os.O_TRUNC:
        _note(args[0])
    elif event == "os.rename":
        _note(args[1])


def _note(file: Any) -> None:
    if not isinstance(file, str | bytes | os.PathLike):
        return
    with contextlib.suppress(OSError, ValueError):  # it must never fail the script's own call
        name = "/".join(os.path.abspath(os.fsdecode(file)).split("/")[-2:])
        if _MODEL.search(name) and not _OTHER.search(name) and next(_count) < _MOST:
            connection.current().note_written(name.removeprefix(_run_folder()))


def _run_folder() -> str:
    return f"{os.path.basename(os.environ.get('RUN_DIR', ''))}/"
