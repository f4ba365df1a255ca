"""What a spreadsheet adds to a table of trials: its way of writing numbers, and rows of totals.

Where a cell can be read in two ways, these functions raise ValueError.
"""

import math
import re
import statistics
from collections.abc import Callable, Collection
from dataclasses import dataclass

_NUMBER = r"[-+]?\d*{}\d+(?:[eE][-+]?\d+)?"
_WITH_COMMA, _WITH_POINT = re.compile(_NUMBER.format(",")), re.compile(_NUMBER.format(r"\."))
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_ERROR = re.compile(r"#(?:N/A|NV|[A-Z/0]+[!?])")
_UNIT = re.compile(r"\[\D*\]|\(\D*\)")
_TOTAL = re.compile(
    r"(?:(?:grand|sub)[ -]?)?totals?|totale|totaal|total général|gesamt(?:summe|ergebnis)?|summe",
    re.IGNORECASE,
)
_STATISTIC = re.compile(r"sum|average|avg|mean|mittelwert|moyenne", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]  # those that are filled, by flag


def with_decimal_points(
    rows: list[Row], delimiter: str, numbers: Collection[str], texts: Collection[str]
) -> list[Row]:
    """`numbers` and `texts` name the flags whose defaults are of those kinds."""

    def may_be_number(name: str) -> bool:
        # Where commas separate, a quoted `64,128` is more often a list for the script to split.
        return delimiter != "," or name in numbers

    cells = {cell for row in rows for name, cell in row.cells.items() if may_be_number(name)}
    marks = _decimal_marks(cells, delimiter)

    def convert(line: int, name: str, cell: str) -> str:
        if not may_be_number(name):
            return cell
        where, pointed = f"in line {line}, {name}={cell}", cell.replace(",", ".")
        if _AMBIGUOUS.fullmatch(cell) and marks != {cell[-4]}:
            clear = pointed[:-1] if pointed.endswith("0") else f"{pointed}0"
            whole = pointed.replace(".", "")
            raise ValueError(f"{where} could mean {whole} or {clear}. Write one of those")
        if not _WITH_COMMA.fullmatch(cell):
            return cell
        if name in texts:
            raise ValueError(f"{where} could be a number or text. Write {pointed} or '{cell}'")
        return pointed

    return [Row(r.line, {n: convert(r.line, n, c) for n, c in r.cells.items()}) for r in rows]


def _decimal_marks(cells: Collection[str], delimiter: str) -> set[str]:
    clear = [cell for cell in cells if not _AMBIGUOUS.fullmatch(cell)]
    patterns = {",": _WITH_COMMA, ".": _WITH_POINT}
    marks = {mark for mark, pattern in patterns.items() if any(map(pattern.fullmatch, clear))}
    # Spreadsheets separate with semicolons where the comma is the decimal mark.
    return marks or {"," if delimiter == ";" else "."}


def refuse_what_is_no_value(rows: list[Row]) -> None:
    """Refuses error cells and a row of units, which is possible even for flags with no default."""
    for row in rows:
        for name, cell in row.cells.items():
            if _ERROR.fullmatch(cell):
                raise ValueError(f"in line {row.line}, {name} is the error {cell}. Mend that cell")
    if len(rows) < 2:
        return
    for name, cell in rows[0].cells.items():
        below = [_number(row.cells.get(name, "")) for row in rows[1:]]
        if _UNIT.fullmatch(cell) and None not in below:
            raise ValueError(f"line {rows[0].line} has the unit {cell} for {name}. Delete it")


def is_total(cell: str) -> bool:
    return bool(_TOTAL.fullmatch(cell.rstrip(": ")))


def without_totals(rows: list[Row]) -> list[Row]:
    """A flag may have the value `total` or `mean`, so the word alone does not settle it."""
    trials: list[Row] = []
    for row in rows:
        if not (trials and _is_row_of_totals(row, trials)):
            trials.append(row)
    return trials


def _is_row_of_totals(row: Row, above: list[Row]) -> bool:
    name, label = next(iter(row.cells.items()))
    if not (is_total(label) or _STATISTIC.fullmatch(label.rstrip(": "))):
        return False
    column = [trial.cells[name] for trial in above if name in trial.cells]
    if column and all(_number(cell) is not None for cell in column):
        return True
    if label.islower() and (len(above) == 1 or len(row.cells) == 1):
        return False
    if is_total(label) and (len(row.cells) == 1 or _matches(row, above, math.fsum)):
        return True
    is_statistic = _matches(row, above, math.fsum) or _matches(row, above, statistics.fmean)
    if not label.islower() and (is_total(label) or is_statistic):
        raise ValueError(
            f"line {row.line} starts with {label}, and may be no trial. Delete that line, or if "
            f"{name} has that value, write '{label}' with the quotes"
        )
    return False


def _matches(row: Row, above: list[Row], combine: Callable[[list[float]], float]) -> bool:
    """Whether it has numbers, and each is that of its column, rounded as a spreadsheet may."""
    shown = {name: value for name, cell in row.cells.items() if (value := _number(cell))}
    for name, value in shown.items():
        column = [_number(trial.cells.get(name, "")) or 0 for trial in above]
        if not math.isclose(value, combine(column), rel_tol=1e-3):
            return False
    return bool(shown)


def _number(cell: str) -> float | None:
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        return None
    return value if abs(value) < 1e300 else None
