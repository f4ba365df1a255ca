"""Copies a trial's files. Data that a link leads to stays where it is."""

import mmap
import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from guild_raytune.core import privacy, secret_names

_LARGEST_TEXT = 10 << 20  # bytes, in which to look for secrets
_NOT_OUTPUT = (".guild", "__pycache__")
_NOT_DATA = ("pyvenv.cfg", "conda-meta", ".guild-nocopy")  # these mark their folder
_NUMBER = re.compile(r"\d+(\.\d+)?")
_MOST_LINKS = 1000  # in one folder


def output_name(flag: str) -> str:
    """Of the folder that stands for a flag's folder outside the run."""
    return re.sub(r"[^\w.-]", "", flag) + "-output"


def walk(top: Path) -> Iterator[str]:
    """The relative paths of its files and links."""
    for entry in sorted(top.iterdir()):
        if entry.name in _NOT_OUTPUT:
            continue
        if entry.is_symlink() or entry.is_file():
            yield entry.name
        elif entry.is_dir():
            yield from (f"{entry.name}/{name}" for name in walk(entry))


class Copier:
    def __init__(self, run_dir: Path, secrets: Mapping[str, str]) -> None:
        """`secrets` has the name of each."""
        self._run_dir, self._names = run_dir.resolve(), secrets
        self.secrets = list(filter(secret_names.is_distinctive, secrets))
        self.masked: list[Path] = []
        self.unmasked: list[Path] = []  # a change would damage them

    def leads_out(self, path: Path, top: Path | None = None) -> bool:
        return path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(
            top or self._run_dir
        )

    def copy(self, origin: Path, target: Path, moved: Mapping[str, str] | None = None) -> None:
        """`moved` has the paths that a config file must name in place of others."""
        top = origin.resolve() if origin.is_dir() and not origin.is_symlink() else None
        for name in walk(top) if top else [""]:
            path, copy = origin / name, target / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            real = Path(os.path.realpath(path))
            if self.leads_out(path) and self.leads_out(path, top):
                copy.symlink_to(real)
            elif path.is_symlink() and not real.is_file():
                copy.symlink_to(os.path.relpath(real, path.parent.resolve()))
            else:
                shutil.copy2(path, copy)
                self.clean(copy, moved)

    def clean(self, path: Path, moved: Mapping[str, str] | None = None) -> None:
        if not ((self._names or moved) and (size := path.stat().st_size)):
            return
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            if size > _LARGEST_TEXT or data.find(b"\0") >= 0:
                if any(data.find(os.fsencode(secret)) >= 0 for secret in self.secrets):
                    self.unmasked.append(path)
                return
            text = before = os.fsdecode(data[:])
        for old, new in (moved or {}).items():
            text = text.replace(old, new)
        if (masked := self._mask(text)) != before:
            path.chmod(path.stat().st_mode | 0o200)
            path.write_bytes(os.fsencode(masked))
            if masked != text:
                self.masked.append(path)

    def _mask(self, text: str) -> str:
        """A secret that could be any word is masked only after its name, to spare a vocabulary."""
        for secret, name in self._names.items():
            named = rf"({re.escape(name.rpartition('.')[2])}\W{{1,5}}){re.escape(secret)}(?!\w)"
            text = re.sub(named, rf"\1{privacy.MASK}", text) if secret in text else text
        return privacy.mask(text, self.secrets)


def link_project(project: Path, source: Path, written: Collection[str], export: Path) -> None:
    """Lets the exported source read the project's data at its usual paths.

    What the winner wrote gets no link, so that training it again overwrites nothing there. Nor does
    `epoch-9.pt` if it wrote `epoch-5.pt`, since the script might resume from that.
    """
    outputs = {_NUMBER.sub("0", name) for name in written}
    for path in project.iterdir() if project.is_dir() else ():
        link, prefix = source / path.name, f"{path.name}/"
        if (
            _NUMBER.sub("0", path.name) in outputs
            or link.is_symlink()
            or not _is_data(path, export)
        ):
            continue
        inside = [name.removeprefix(prefix) for name in written if name.startswith(prefix)]
        if path.is_dir() and (link.is_dir() or (inside and len(os.listdir(path)) <= _MOST_LINKS)):
            link.mkdir(exist_ok=True)
            link_project(path, link, inside, export)
        elif not link.exists():
            link.symlink_to(path.absolute())


def _is_data(path: Path, export: Path) -> bool:
    if path.name.startswith(".") or path.name in _NOT_OUTPUT or path.suffix == ".py":
        return False
    is_marked = any(os.path.exists(path / mark) for mark in _NOT_DATA)
    return not (is_marked or export.is_relative_to(os.path.realpath(path)))
