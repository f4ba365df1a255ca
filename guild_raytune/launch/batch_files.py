"""Reads batch files as spreadsheets and editors save them, and writes ones that read back."""

import csv
import functools
import io
import itertools
import json
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import yaml

from guild_raytune.compat.guild.operation import decode_flag
from guild_raytune.core import input_limits
from guild_raytune.core.errors import UsageError
from guild_raytune.core.files import FORMULA_STARTS
from guild_raytune.core.text import did_you_mean
from guild_raytune.core.values import Flags
from guild_raytune.launch import spreadsheet
from guild_raytune.plan.dimensions import Choice
from guild_raytune.plan.notation import parse_dimension
from guild_raytune.plan.plan import MAX_TRIALS

MOST_MEGABYTES = 20

_UNDECODED = "\N{REPLACEMENT CHARACTER}"
_BLANK = " ,;\t\r\n"  # all that an empty row holds
_TITLE_ROWS = 20  # that may stand above the headings


def read(
    path: Path,
    known: Flags,
    closed: bool = True,
    is_boolean: Callable[[str], bool] = lambda _name: False,
) -> list[Flags]:
    """The rows, with the spelling of the `known` flags, which come with their defaults.

    If `closed`, other names are refused. `is_boolean` tells which flags are declared as booleans.
    """
    spell = functools.partial(_flag, known=known, closed=closed)
    try:
        text = _text(path)
        if path.suffix.lower() in (".json", ".yml", ".yaml"):
            rows = _mappings(text, path.suffix.lower(), spell)
        elif path.suffix.lower() in ("", ".csv", ".tsv", ".txt"):
            rows = _table(text, known, spell)
        else:
            raise ValueError(f"{path.suffix} files cannot be read. Save it as CSV, JSON or YAML")
        if not rows:
            raise ValueError("it holds no trials. Put flag names in one row and values below")
        for number, row in enumerate(rows, 1):
            for name, value in row.items():
                kind = bool if is_boolean(name) else type(known.get(name))
                _check_cell(name, value, kind, number)
        return rows
    except (OSError, ValueError, csv.Error, yaml.YAMLError) as problem:
        line = " ".join(str(problem).split()).rstrip(".")
        raise UsageError(f"batch file {path.name}: {line}.") from None


def _check_cell(name: str, value: Any, kind: type, trial: int) -> None:
    found = f"in trial {trial} is '{value}'"
    if _UNDECODED in name + found:
        raise ValueError(f"{name} {found}, since the file is not UTF-8. Save it in UTF-8")
    if kind in (int, float) and not _is_numeric(value):
        raise ValueError(f"{name} takes a number, but {found}")
    if kind is bool:
        dimension = parse_dimension(name, value)
        values = dimension.values if isinstance(dimension, Choice) else [value]
        if not all(each in (True, False, None) for each in values):
            raise ValueError(f"{name} is a boolean, but {found}. Write true or false")


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list):
        return all(part is not None and _is_numeric(part) for part in value)
    return not isinstance(value, str) or parse_dimension("a cell", value) is not None


def _text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read((MOST_MEGABYTES << 20) + 1)
    if len(data) > MOST_MEGABYTES << 20:
        raise ValueError(f"it is larger than {MOST_MEGABYTES} MB, which is the limit. Split it")
    # The bytes do not tell which code page they are in, so a cell that depends on it is refused.
    text = data.decode(json.detect_encoding(data), errors="replace")
    if "\0" in text:
        raise ValueError("it is not text. Save it as CSV in UTF-8")
    return text


def _check_count(rows: int) -> None:
    if rows > MAX_TRIALS:
        raise ValueError(f"it has more than {MAX_TRIALS:,} rows, which is the limit. Split it")


def _mappings(text: str, suffix: str, spell: Callable[[str], str]) -> list[Flags]:
    def expanded(value: Any) -> Any:
        input_limits.check_depth(value)
        is_sequence = isinstance(value, str) and input_limits.SEQUENCE.fullmatch(value)
        return decode_flag(value) if is_sequence else value

    if suffix != ".json":
        input_limits.check_yaml(text)
    try:
        data = json.loads(text) if suffix == ".json" else yaml.load(text, yaml.CSafeLoader)
    except RecursionError:
        raise ValueError(input_limits.TOO_DEEP) from None
    rows = [data] if isinstance(data, dict) else data or []
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        input_limits.check_depth(rows)
        raise ValueError("it must hold a list of mappings from flag names to values")
    _check_count(len(rows))
    return [{spell(str(name)): expanded(value) for name, value in row.items()} for row in rows]


def _find_headings(lines: list[str], known: Flags) -> tuple[int, str]:
    """The place of the line that names the flags, and the delimiter.

    That is the first line to name a known flag. Where no line does, it is the first that can be
    no title and no comment.
    """
    filled = ((at, line.strip("\r\n")) for at, line in enumerate(lines) if line.strip(_BLANK))
    names, given = {name.lower() for name in known}, ""
    first_plain = None
    for at, line in itertools.islice(filled, _TITLE_ROWS):
        if line.lower().startswith("sep=") and len(line) == 5:  # as Excel writes it
            given = line[4]
        elif not line.lstrip('" ').startswith(("#", "//")):
            delimiter = given or max(",;\t", key=line.count)
            cells = [word for cell in line.split(delimiter) if (word := cell.strip('" ').lower())]
            is_title = len(cells) == 1 and (" " in cells[0] or delimiter in line)
            if names.intersection(cells):
                return at, delimiter
            if not (is_title or first_plain):
                first_plain = at, delimiter
    return first_plain or (0, given or ",")


def _table(text: str, known: Flags, spell: Callable[[str], str]) -> list[Flags]:
    lines, count = [], 0
    for line in io.StringIO(text, newline=""):
        if line.strip(_BLANK):
            count += 1
            _check_count(count - _TITLE_ROWS)
        lines.append(line)
    start, delimiter = _find_headings(lines, known)
    lines[:start] = ["\n"] * start  # so that a message gives the right line
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    filled = ([cell.strip() for cell in row] for row in reader if "".join(row).strip())
    names = [name and spell(name) for name in next(filled, [])]
    folded = [name.lower() for name in names if name]
    if twice := [name for name in names if name and folded.count(name.lower()) > 1]:
        raise ValueError(f"the column '{twice[0]}' appears twice. Remove one")
    rows: list[spreadsheet.Row] = []
    for cells in filled:
        named = dict(zip(names, cells, strict=False))
        if not names[0] and spreadsheet.is_total(cells[0]):
            continue
        named.pop("", None)
        if not names[0] and cells[0]:
            if cells[0] not in (str(len(rows)), str(len(rows) + 1)):  # as pandas and R number rows
                raise ValueError(
                    f"the first column has no heading, but holds '{cells[0]}' in line "
                    f"{reader.line_num}. Name its flag, or if it is an index, delete it"
                )
            cells[0] = ""
        if any(cell for name, cell in itertools.zip_longest(names, cells) if not name):
            raise ValueError(
                f"line {reader.line_num} has a value under no heading. Quote values that hold "
                f"a '{delimiter}', and write decimals with a point"
            )
        is_label = len(cells) == 1 and spreadsheet.is_total(cells[0])
        if any(names[len(cells) :]) and not is_label:
            raise ValueError(
                f"line {reader.line_num} has {len(cells)} of {len(names)} values. Add the rest; "
                "an empty one means the flag's default"
            )
        rows.append(spreadsheet.Row(reader.line_num, {n: c for n, c in named.items() if c}))
    texts = [name for name, default in known.items() if _is_text(default)]
    numbers = [name for name, default in known.items() if type(default) in (int, float)]
    rows = spreadsheet.without_totals(rows)
    spreadsheet.refuse_what_is_no_value(rows)
    rows = spreadsheet.with_decimal_points(rows, delimiter, numbers, texts)
    return [{n: _value(c, known.get(n)) for n, c in row.cells.items()} for row in rows]


def _value(cell: str, default: Any) -> Any:
    """The flag's default tells whether `007` is a text, and whether `32.0` is an integer."""
    if cell[0] == "#":  # to YAML, a colour such as #fff is a comment
        return cell
    value = decode_flag(cell)
    if _is_text(default) and type(value) in (int, float) and str(value) != cell:
        return cell
    if type(default) is int and isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def _is_text(default: Any) -> bool:
    return isinstance(default, str) and not _is_numeric(default)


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
