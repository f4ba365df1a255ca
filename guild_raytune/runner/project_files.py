"""Links the project's data into a run, but none of what earlier trainings have left there."""

import fnmatch
import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from guild_raytune.core import data_links, eventfile, path_names
from guild_raytune.core.data_links import entries
from guild_raytune.core.privacy import CREDENTIAL_FILES
from guild_raytune.core.values import Flags

_NEVER = (".guild", "__pycache__", "node_modules", "raytune-checkpoints")
_FOREIGN = ("pyvenv.cfg", "conda-meta", ".guild", ".raytune-report.json")  # mark their folder
# A small folder is rebuilt with a link for each file, so that whatever any program adds to it stays
# in the run. A larger one is one link.
_SMALL, _MOST_LINKS = 200, 1000


@dataclass(frozen=True)
class ProjectFiles:
    """It is stored with the operation. Its paths are relative to `root`."""

    root: str = ""  # empty if runs see nothing of the project
    inputs: list[str] = field(default_factory=list)  # to be seen whatever their names say
    written: list[str] = field(default_factory=list)  # by the script; they may have `*`
    changed: list[str] = field(default_factory=list)  # databases, of which a run needs a copy
    outside: dict[str, str] = field(default_factory=dict)  # `../data`, and its absolute path

    @classmethod
    def load(cls, launch: Mapping[str, Any]) -> "ProjectFiles":
        """From what a stored operation has for our launcher."""
        return cls(**launch.get("project-files", {}))

    def with_absolute_paths(self, flags: Flags) -> Flags:
        moved = {}
        for name, value in flags.items():
            if isinstance(value, str) and (path := self.outside.get(os.path.normpath(value))):
                moved[name] = f"{path}/" if value.endswith("/") else path
        return flags | moved

    def link_into(self, run_dir: Path, env: Mapping[str, str]) -> None:
        """What the run has already stays as it is. Its source may lie in a folder of its own."""
        if os.path.isdir(self.root):
            for folder in {run_dir, run_dir / env.get("GUILD_SOURCECODE", ".")}:
                _Linker(self, folder).fill("", is_data=False)

    def is_foreign(self, name: str) -> bool:
        """Whether it is the folder of an environment, a run or a report."""
        marks = (os.path.join(self.root, name, mark) for mark in _FOREIGN)
        return os.path.basename(name) in _NEVER or any(map(os.path.exists, marks))

    def is_hidden(self, name: str, is_folder: bool, is_data: bool) -> bool:
        """Among data a name alone says nothing, since `run` may be a class of videos."""
        own_name = os.path.basename(name)
        if eventfile.is_one(own_name):
            return True
        if name in self.inputs:
            return False
        if matches(name, self.written) and path_names.is_output(name):
            return True
        if name in self.written and not path_names.is_input(name):
            return True
        if is_data:
            return own_name in ("checkpoints", "lightning_logs")
        if matches(own_name, CREDENTIAL_FILES) and not path_names.is_input(own_name):
            return True
        return path_names.is_output(name) if is_folder else path_names.is_state(name)


class _Linker:
    def __init__(self, files: ProjectFiles, run_dir: Path) -> None:
        self._files, self._run_dir, self._links_left = files, run_dir, _MOST_LINKS

    def fill(self, folder: str, is_data: bool, only_inputs: bool = False) -> None:
        found = entries(Path(self._files.root, folder))
        if not found and not only_inputs:
            (self._run_dir / folder).mkdir(parents=True, exist_ok=True)
        if not path_names.is_input(folder) and any(e.name.endswith(".py") for e in found):
            is_data = False
        for entry in found:
            name = os.path.join(folder, entry.name)
            is_hidden = self._files.is_hidden(name, entry.is_dir(), is_data)
            is_hidden |= name.endswith(".py") and not is_data  # source is copied, or is not wanted
            is_hidden |= only_inputs and name not in self._files.inputs
            if entry.is_dir():
                self._add_folder(name, is_hidden)
            elif not (is_hidden or os.path.lexists(self._run_dir / name)):
                self._link(name)

    def _add_folder(self, name: str, is_hidden: bool) -> None:
        files, path, origin = self._files, self._run_dir / name, Path(self._files.root, name)
        if path.is_symlink() or path.is_file() or self._run_dir.is_relative_to(origin):
            return
        if is_hidden and any(path.glob("*.py")):  # as in a package named `models`
            self.fill(name, is_data=False)
        elif is_hidden and _lead_into(files.inputs, name):
            self.fill(name, is_data=False, only_inputs=True)
        elif is_hidden or files.is_foreign(name):
            return
        elif path.exists() or self._is_small(origin) or self._has_output(name):
            self.fill(name, is_data=True)
        else:
            self._link(name)

    def _is_small(self, folder: Path) -> bool:
        most = min(_SMALL, self._links_left)
        return most >= 0 and len(data_links.entries_below(folder, most + 1)) <= most

    def _has_output(self, name: str) -> bool:
        if not _lead_into(self._files.written, name):
            return False
        return len(entries(Path(self._files.root, name), _MOST_LINKS)) <= _MOST_LINKS

    def _link(self, name: str) -> None:
        path, origin = self._run_dir / name, Path(self._files.root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        self._links_left -= 1
        if matches(name, self._files.changed) and origin.is_file():
            shutil.copyfile(origin, path)
        else:
            data_links.make(path, origin)


def matches(name: str, patterns: Collection[str]) -> bool:
    """A `*` stands for no slash."""
    alike = (pattern for pattern in patterns if pattern.count("/") == name.count("/"))
    return any(fnmatch.fnmatchcase(name, pattern.replace("[", "[[]")) for pattern in alike)


def _lead_into(paths: Iterable[str], folder: str) -> bool:
    return any(path.startswith(f"{folder}/") for path in paths)
