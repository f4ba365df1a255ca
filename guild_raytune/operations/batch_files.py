"""Reads batch files as spreadsheets and editors save them, and writes ones that read back."""

import csv
import functools
import io
import json
import math
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import charset_normalizer
import yaml

from guild_raytune.core.errors import UsageError
from guild_raytune.core.events import Flags
from guild_raytune.core.files import FORMULA_STARTS
from guild_raytune.core.text import did_you_mean
from guild_raytune.search.space import parse_dimension

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read(
    path: Path, known: Flags, decode: Callable[[str], Any], closed: bool = True
) -> list[Flags]:
    """The rows, with the spelling of the `known` flags, which come with their defaults.

    If `closed`, other names are refused.
    """
    spell = functools.partial(_flag, known=known, closed=closed)
    try:
        text = _text(path.read_bytes())
        if path.suffix.lower() in (".json", ".yml", ".yaml"):
            rows = _mappings(text, path.suffix.lower(), spell)
        elif path.suffix.lower() in ("", ".csv", ".tsv", ".txt"):
            rows = _table(text, decode, spell)
        else:
            raise ValueError(f"{path.suffix} files cannot be read. Save it as CSV, JSON or YAML")
        if not rows:
            raise ValueError("it holds no trials. Put flag names in one row and values below")
        for number, row in enumerate(rows, 1):
            for name, value in row.items():
                if type(known.get(name)) in (int, float) and not _is_numeric(value):
                    raise ValueError(f"{name} takes a number, but in trial {number} is '{value}'")
        return rows
    except (OSError, ValueError, csv.Error, yaml.YAMLError) as problem:
        raise UsageError(f"batch file {path.name}: {str(problem).rstrip('.')}.") from None


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list):
        return all(part is not None and _is_numeric(part) for part in value)
    return not isinstance(value, str) or parse_dimension("a cell", value) is not None


def _text(data: bytes) -> str:
    found = charset_normalizer.from_bytes(data, threshold=math.inf, cp_isolation=_ENCODINGS).best()
    if found is None or "\0" in str(found):
        raise ValueError("it is not text. Save it as CSV in UTF-8")
    return str(found)


def _mappings(text: str, suffix: str, spell: Callable[[str], str]) -> list[Flags]:
    data = json.loads(text) if suffix == ".json" else yaml.safe_load(text)
    rows = [data] if isinstance(data, dict) else data or []
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise ValueError("it must hold a list of mappings from flag names to values")
    return [{spell(str(name)): value for name, value in row.items()} for row in rows]


def _table(text: str, decode: Callable[[str], Any], spell: Callable[[str], str]) -> list[Flags]:
    lines = list(io.StringIO(text, newline=""))
    heading = next((line.strip("\r\n") for line in lines if line.strip(" ,;\t\r\n")), "")
    delimiter = max(",;\t", key=heading.count)
    if heading.lower().startswith("sep=") and len(heading) == 5:  # as Excel writes it
        delimiter = heading[4]
        lines = [line for line in lines if line.strip("\r\n") != heading]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    filled = ([cell.strip() for cell in row] for row in reader if "".join(row).strip())
    names = [name and spell(name) for name in next(filled, [])]
    folded = [name.lower() for name in names if name]
    if twice := [name for name in names if name and folded.count(name.lower()) > 1]:
        raise ValueError(f"the column '{twice[0]}' appears twice. Remove one")
    rows = []
    for cells in filled:
        named = dict(zip(names, cells, strict=False))
        if named.pop("", "") or any(cells[len(names) :]):
            raise ValueError(
                f"line {reader.line_num} has a value under no heading. Quote values that hold "
                f"a '{delimiter}', and write decimals with a point"
            )
        if any(names[len(cells) :]):
            raise ValueError(
                f"line {reader.line_num} has {len(cells)} of {len(names)} values. Add the rest; "
                "an empty one means the flag's default"
            )
        # To YAML, a spreadsheet's #N/A is a comment.
        values = ((name, _with_point(cell, delimiter)) for name, cell in named.items() if cell)
        rows.append({name: cell if cell[0] == "#" else decode(cell) for name, cell in values})
    return rows


def _with_point(cell: str, delimiter: str) -> str:
    """Spreadsheets that separate with semicolons write decimals with a comma."""
    if delimiter == "," or cell.count(",") != 1:
        return cell
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return cell
    return cell.replace(",", ".")


def _flag(name: str, known: Collection[str], closed: bool) -> str:
    alike = [other for other in known if other.lower() == name.lower()]
    if name in known or not (alike or closed):
        return name
    if len(alike) != 1:
        raise ValueError(
            f"'{name}' is not a flag of the operation.{did_you_mean(name, known)} "
            f"The first row must name flags, which are: {', '.join(sorted(known))}"
        )
    return alike[0]


def write(path: Path, trials: Iterable[Flags], encode: Callable[[Any], str]) -> None:
    rows = list(trials)
    if path.suffix.lower() == ".json":
        path.write_text(json.dumps(rows), encoding="utf-8")
        return

    def cell(value: Any) -> str:
        text = encode(value)
        # Quoted, it is still that text to Guild, and no formula to a spreadsheet.
        risky = isinstance(value, str) and text.startswith(FORMULA_STARTS)
        return "'" + value.replace("'", "''") + "'" if risky else text

    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, sorted({n for row in rows for n in row}), lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: cell(value) for name, value in row.items()} for row in rows)
