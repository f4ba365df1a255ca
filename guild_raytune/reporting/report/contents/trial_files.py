"""The files that a report has of one trial. They are read within limits, and written masked."""

import contextlib
import csv
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any

import yaml

from guild_raytune.compat.guild import publishing
from guild_raytune.compat.guild.operation import source_files
from guild_raytune.compat.guild.runs import Run
from guild_raytune.core.files import FORMULA_STARTS
from guild_raytune.core.text import COLOUR
from guild_raytune.reporting.report.contents import file_kinds
from guild_raytune.reporting.report.contents.masking import Masker

_OUTPUT_END, _ALL_SOURCE = 256 << 10, 5 << 20  # bytes
_MOST_ROWS, _MOST_VISITED = 1000, 5000
_FILE_COLUMNS = ("path", "type", "size", "mtime", "md5")
_RECORDED_MASK = re.compile(r"^(?!\W*\*{3}.*\w.*\*{3}\W*$).*(?<!\*)\*{3}(?!\*)", re.M)  # no banner


class TrialFiles:
    def __init__(self, run: Run, masker: Masker) -> None:
        """Shows `masker` all that it has read. Write once the masker has seen every trial."""
        self.left_out: dict[str, str] = {}  # the reason, by place
        self._run, self._masker = run, masker
        nearest_first = sorted(source_files(run), key=lambda name: (name.count("/"), name))
        self._names = list(map(PurePath, nearest_first))
        self._source = dict(self._read_source())
        self._output = self._read_output()
        self._attributes = publishing.attributes(run)
        for name, parts in self._source.items():
            for _, text in parts:
                masker.learn_file(name, text)
        masker.learn_text(self._output)
        masker.learn_flags(self._attributes.items())
        learn_unpublished(run.dir, masker, self._names)

    def _read_source(self) -> Iterator[tuple[PurePath, list[tuple[str, str]]]]:
        """Each file as its parts, which are a notebook's cells with their types."""
        room = _ALL_SOURCE
        for name in self._names:
            place = f"sourcecode/{name}"
            if why := file_kinds.why_left_out(self._run.dir, name):
                self.left_out[place] = why
                continue
            text = _read(self._run.dir / name)
            parts = _cells(text) if name.suffix == ".ipynb" else [("", text)]
            size = sum(len(part) for _, part in parts)
            if not parts or "\0" in text:
                self.left_out[place] = "not readable"
            elif size > min(room, file_kinds.LARGEST):
                self.left_out[place] = "too large"
            else:
                room -= size
                if name.suffix == ".ipynb":
                    self.left_out[f"the outputs in {place}"] = "data"
                yield name, parts

    def _read_output(self) -> str:
        """The output's start and end, in whole lines, since half a secret would go unmasked."""
        if not (path := self._run.path("output")).is_file():
            return ""
        size = path.stat().st_size
        with path.open("rb") as file:
            data = file.read(2 * _OUTPUT_END)
            if size > len(data):
                file.seek(size - _OUTPUT_END)
                start = data[: data.rfind(b"\n", 0, _OUTPUT_END) + 1]
                end = file.read(_OUTPUT_END).partition(b"\n")[2]
                gap = f"[{size - len(start) - len(end):,} bytes are left out]\n"
                data = start + gap.encode() + end
                self.left_out["the middle of output.txt"] = "too large"
        return COLOUR.sub("", data.decode(errors="replace"))

    def write(self, folder: Path) -> str:
        """Returns the output as it was published."""
        masker = self._masker
        folder.mkdir(parents=True)
        for name, values in (("run.yml", self._attributes), ("flags.yml", self._run.get("flags"))):
            masked = {key: masker.flag(key, value, name) for key, value in (values or {}).items()}
            _write(folder / name, yaml.safe_dump(masked, allow_unicode=True, sort_keys=False))
        if _RECORDED_MASK.search(self._output):
            masker.masked["output.txt"].add("the secret variables and flags that the trial printed")
        _write(folder / "output.txt", output := masker.text(self._output, "output.txt"))
        self._write_source(folder / "sourcecode")
        self._write_scalars(folder / "scalars.csv")
        source = set(self._names)
        others = (name for name in _walk(self._run.dir) if name not in source)
        for table, names in (("sourcecode.csv", self._names), ("runfiles.csv", others)):
            self._write_table(folder / table, _FILE_COLUMNS, self._file_rows(names))
        return output

    def _write_source(self, folder: Path) -> None:
        for name, parts in self._source.items():
            place = f"sourcecode/{name}"
            if self._masker.name(place) != place:
                self.left_out[place] = "credentials"
                continue
            masked = [
                (kind, self._masker.file(_as_type(name, kind), text, place)) for kind, text in parts
            ]
            _write(folder / name, _notebook(masked) if name.suffix == ".ipynb" else masked[0][1])

    def _write_scalars(self, path: Path) -> None:
        columns, rows = publishing.SCALAR_COLUMNS, []
        for each in publishing.scalars(self._run):
            values = (each[name] for name in ("min_val", "max_val") if each[name] is not None)
            if self._masker.reveals(each["tag"], values):
                self.left_out["a scalar that shows a secret"] = "credentials"
            else:
                rows.append([each[name] for name in columns])
        self._write_table(path, columns, rows)

    def _file_rows(self, names: Iterable[PurePath]) -> Iterator[list[Any]]:
        for name in names:
            file = self._run.dir / name
            with contextlib.suppress(OSError):  # a broken link, or a running trial has removed it
                status, kind = file.stat(), "dir" if file.is_dir() else "file"
                if file.is_symlink():
                    kind += " link"
                yield [str(name), kind, status.st_size, status.st_mtime_ns // 1000, ""]

    def _write_table(self, path: Path, columns: Sequence[str], rows: Iterable[list[Any]]) -> None:
        def cell(value: object) -> object:
            if not isinstance(value, str):
                return value
            text = self._masker.text(value, path.name)
            return f"'{text}" if text.startswith(FORMULA_STARTS) else text

        first = list(itertools.islice(rows, _MOST_ROWS + 1))
        if len(first) > _MOST_ROWS:
            self.left_out[f"{path.name} after {_MOST_ROWS:,} rows"] = "too large"
        with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
            table = [columns, *(map(cell, row) for row in first[:_MOST_ROWS])]
            csv.writer(file, lineterminator="\n").writerows(table)


def learn_unpublished(folder: Path, masker: Masker, source: Iterable[PurePath] = ()) -> None:
    """A script may print from credentials and settings that the report does not have."""
    for name in dict.fromkeys([*source, *itertools.islice(_walk(folder), _MOST_VISITED)]):
        path = folder / name
        if not file_kinds.may_hold_secrets(name):
            continue
        with contextlib.suppress(OSError):  # the script could not read it either
            if not path.is_file() or path.stat().st_size > file_kinds.LARGEST:
                continue
            if len(name.parts) == 1 or file_kinds.why_left_out(folder, name) != "data":
                masker.learn_file(name, _read(path))


def _walk(folder: Path) -> Iterator[PurePath]:
    """The files, nearest first. A link to a folder is given as it is, and not followed."""
    waiting = [folder]
    for parent in waiting:
        _, folders, files = next(os.walk(parent), ("", [], []))
        if "pyvenv.cfg" in files:
            continue
        yield from ((parent / name).relative_to(folder) for name in sorted(files))
        for path in (parent / name for name in sorted(folders)):
            if path.is_symlink():
                yield path.relative_to(folder)
            elif path.name not in (".guild", ".git", "conda-meta", "site-packages"):
                waiting.append(path)


def _read(path: Path) -> str:
    """Bytes that are not UTF-8 come back as they were when the text is written."""
    return path.read_bytes().decode("utf-8-sig", "surrogateescape")


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(errors="surrogateescape"))


def _cells(text: str) -> list[tuple[str, str]]:
    try:
        return [(cell["cell_type"], "".join(cell["source"])) for cell in json.loads(text)["cells"]]
    except (ValueError, KeyError, TypeError):
        return []


def _as_type(name: PurePath, cell_type: str) -> PurePath:
    return name.with_suffix(".md") if cell_type in ("markdown", "raw") else name


def _notebook(cells: list[tuple[str, str]]) -> str:
    written: list[dict[str, Any]] = []
    for kind, text in cells:
        written.append({"cell_type": kind, "metadata": {}, "source": text.splitlines(True)})
        if kind == "code":
            written[-1] |= {"execution_count": None, "outputs": []}
    metadata = {"language_info": {"name": "python"}}
    content = {"cells": written, "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(content, indent=1, ensure_ascii=False) + "\n"
