"""Gives each trial a folder of its own where a flag would send all their output to one place."""

import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from guild_raytune.core import path_names
from guild_raytune.core.values import Flags

# By the words in a flag's name. Some paths are surely written, and some may as well be read.
_WRITTEN = set(
    "o out output outputs outdir outf outfile outpath save savedir dest dump export".split()
)
_WRITTEN_FOLDERS = set("log logs logdir logging result results".split())
_EITHER = set(
    """artifact artifacts checkpoint checkpoints ckpt exp experiment experiments model models root
    run runs snapshot snapshots tb tensorboard weights work workdir""".split()
)
_OFTEN_READ = {"model", "models", "root", "weights"}
_READ = set(
    """cache cmd config data dataset datasets download from init input load pretrained resume source
    src temp tmp tokenizer vocab""".split()
)
_NEUTRAL = set(
    """args base best default dir directory file final folder logger name path paths prefix to train
    trainer training""".split()
)
_OF_OUTPUT = _WRITTEN | _WRITTEN_FOLDERS | _EITHER
_TRIAL = re.compile(r"[0-9a-f]{8}(-set-aside)?")  # the name of a trial's own folder
_MARK = ".raytune-made"  # in a folder that was missing when a flag first named it


@dataclass(frozen=True)
class SharedOutput:
    folder: str  # as the flag spells it
    rest: str  # what follows the trial's own folder: a file's name, or a slash
    is_made: bool  # by us; a script that got a missing folder makes its own too

    def value_for(self, short_id: str) -> str:
        return os.path.join(self.folder, short_id) + self.rest

    def holds(self, value: Any) -> bool:
        """Whether that is the value which some trial got."""
        name = str(value).removeprefix(os.path.join(self.folder, "")).removesuffix(self.rest)
        return bool(_TRIAL.fullmatch(name)) and value == self.value_for(name)


def find(flags: Flags, links: Mapping[str, str], run_dir: Path) -> dict[str, dict[str, Any]]:
    """The flags that name a place for output outside the run, each as a `SharedOutput`."""
    found = {}
    for name, value in flags.items():
        is_plain = isinstance(value, str) and not re.search(r"[${}\[\0]", value)
        path = outside(value, links, run_dir) if is_plain else None
        if path and (output := _shared_output(name, value, path)):
            found[name] = asdict(output)
    return found


def outside(value: str, links: Mapping[str, str], run_dir: Path) -> Path | None:
    """Where a path leads, if that is out of the run."""
    name = Path(os.path.normpath(os.path.expanduser(value)))
    for link, target in links.items():
        if name.is_relative_to(link):
            return target / name.relative_to(link)
    path = Path(os.path.normpath(run_dir / name))
    return None if path.is_relative_to(run_dir) else path


def may_be_written(name: str) -> bool:
    """Whether a flag of that name may name a place for output."""
    words = path_names.words(name)
    return bool(words & _OF_OUTPUT) and not _is_read(words)


def _is_read(words: set[str]) -> bool:
    return bool(words & _READ) and words.isdisjoint(["out", "output"])


def is_surely_written(name: str) -> bool:
    """`checkpoint` may be a file to start from, but `checkpoint_dir` is for the script's own."""
    words = path_names.words(name)
    if not words <= _OF_OUTPUT | _NEUTRAL:
        return name == "dirpath"
    is_folder = words & {"dir", "directory", "folder"} and words & _EITHER - _OFTEN_READ
    return bool(words & (_WRITTEN | _WRITTEN_FOLDERS) or is_folder)


def _shared_output(name: str, value: str, path: Path) -> SharedOutput | None:
    words = path_names.words(name)
    if path.is_relative_to("/dev") or _is_read(words):
        return None
    # With any other word, as in `teacher_output_dir`, what is there may be another run's output.
    is_own = words <= _OF_OUTPUT | _NEUTRAL
    is_written = is_own and bool(words & _WRITTEN)
    as_file = SharedOutput(os.path.dirname(value), f"/{path.name}", True)
    rest = "/" if value.endswith("/") else ""
    if os.path.isdir(path):
        is_written |= bool(is_own and words & _WRITTEN_FOLDERS) or _holds_only_trials(path)
        return SharedOutput(value, rest, not (path / _MARK).exists()) if is_written else None
    if os.path.exists(path):
        return as_file if is_written and as_file.folder else None
    if not may_be_written(name):
        return None
    is_file = re.fullmatch(r"\.[A-Za-z]\w*", path.suffix) and not words & {"dir", "folder"}
    return as_file if is_file and not rest else SharedOutput(value, rest, False)


def _holds_only_trials(folder: Path) -> bool:
    """An empty folder is no input."""
    try:
        return all(_TRIAL.fullmatch(name) or name == _MARK for name in os.listdir(folder))
    except OSError:
        return False


def make(folders: Mapping[str, bool]) -> None:
    """Takes each of a run's own folders, with whether to make it or only its parent."""
    for folder, is_made in folders.items():
        if is_made:
            os.makedirs(folder, exist_ok=True)
        elif not (parent := Path(folder).parent).exists():
            parent.mkdir(parents=True, exist_ok=True)
            (parent / _MARK).touch()
