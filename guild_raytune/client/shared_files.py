"""Notices a trial that replaces, deletes or resumes from another trial's file outside the run.

The file is saved first, and `runner.overwrites` then judges.
"""

import contextlib
import fcntl
import functools
import hashlib
import os
import re
import shutil
import sys
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from guild_raytune.client import connection, savers
from guild_raytune.core import checkpoints
from guild_raytune.core.files import own_folder
from guild_raytune.core.trial_context import TrialContext

# Libraries keep caches and locks there, and share them on purpose.
_NOT_OUTPUT = re.compile(r"^/(dev|proc|sys)/|/\.|cache|torchinductor|\.(lock|pid)$", re.IGNORECASE)
_CACHE_VARIABLE = re.compile(r"_HOME$|CACHE|^MPLCONFIGDIR$")
_MOST_FILES = 1000  # of one process, beyond which it is filling a cache
_STATES = "states.txt"  # among the claims: the files that trials wrote as they trained

_noted: set[str] = set()
_temporary = deque[str](maxlen=100)
_others_states: dict[str, str] = {}  # each such path, with its trial
_others_names: set[str] = set()  # the last part of each


def watch(run_dir: Path) -> None:
    """For each Python process of a trial."""
    with contextlib.suppress(OSError):
        listed = Path(TrialContext.read(run_dir).claims, _STATES).read_text().splitlines()
        _others_states.update({n[9:]: n[:8] for n in listed if n[:8] != run_dir.name[:8]})
        _others_names.update(map(os.path.basename, _others_states))
    sys.addaudithook(_on_audit)
    savers.before_each(functools.partial(_before, _claim))


def _on_audit(event: str, args: tuple[Any, ...]) -> None:
    if event == "tempfile.mkstemp":  # Lightning saves each checkpoint by way of such a file
        _temporary.append(os.path.realpath(args[0]))
    elif event == "open" and args[2] & os.O_TRUNC:
        _before(_claim, args[0])
    elif event == "open" and _others_states and not args[2] & os.O_WRONLY:
        _before(_note_read, args[0])
    elif event == "os.rename" and not os.path.islink(args[1]):
        _before(_claim, args[1])
    elif event == "os.remove":
        folder = f"/proc/self/fd/{args[1]}" if args[1] not in (None, -1) else ""
        if not os.path.islink(path := os.path.join(folder, os.fsdecode(args[0]))):
            _before(functools.partial(_claim, deletes=True), path)


def _before(note: Callable[[str], None], file: Any) -> None:
    if not isinstance(file, str | bytes | os.PathLike):
        return
    with contextlib.suppress(OSError, ValueError):  # it must never fail the script's own call
        note(os.fsdecode(file))


def _is_shared_output(path: str) -> bool:
    own = os.path.basename(os.environ.get("RUN_DIR", ""))[:8]
    if own in path or path in _temporary or _NOT_OUTPUT.search(path):
        return False
    if len(_noted) > _MOST_FILES and path not in _noted:
        return False
    caches = (value for name, value in os.environ.items() if _CACHE_VARIABLE.search(name))
    return not any(value and Path(path).is_relative_to(value) for value in caches)


def _note_read(file: str) -> None:
    if os.path.basename(file) not in _others_names and not os.path.islink(file):
        return  # resolving every path that a script reads would take longer than most reads
    path = os.path.realpath(file)
    if not (_is_shared_output(path) and os.path.isfile(path)):
        return
    if owner := _others_states.pop(path, None):
        trial = connection.current()
        if trial.run_dir and not trial.context.step_mark(trial.run_dir).exists():
            trial.send(shared=path, owner=owner)


def _claim(file: str, deletes: bool = False) -> None:
    if not _is_shared_output(path := os.path.realpath(file)):
        return
    trial = connection.current()
    if not (trial.run_dir and trial.context.claims):
        return
    folder, own = Path(trial.context.claims), trial.run_dir.name[:8]
    record = folder / hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
    if deletes and not record.exists():
        return
    if not _noted:
        (own_folder(trial.run_dir) / checkpoints.WRITES_OUTSIDE).touch()
    _noted.add(path)
    _others_states.pop(path, None)
    folder.mkdir(exist_ok=True)
    with record.open("a+") as claim:
        fcntl.flock(claim, fcntl.LOCK_EX)
        claim.seek(0)
        owner, _, was_state = claim.read().partition(" ")
        is_state = owner == own or trial.context.step_mark(trial.run_dir).exists()
        if is_state and not (deletes or (owner == own and was_state)):
            with (folder / _STATES).open("a") as states:
                states.write(f"{own} {path}\n")
        claim.truncate(0)
        claim.write(f"{own} state" if is_state else own)
        if owner not in ("", own) and os.path.isfile(path):
            copy = folder / owner / os.path.relpath(path, "/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
            trial.send(shared=path, owner=owner, copy=str(copy), deletes=deletes)
