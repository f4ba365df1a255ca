"""Turns the rows of a printed table into lines of names and numbers."""

import re
from collections.abc import Callable

from guild_raytune.core.metric_names import words

_BORDER = re.compile(r"[|\u2502\u2503]")
_GAP = re.compile(r"\t\s*| {2,}")
_BAR = re.compile(r": +\d+%.*")  # ultralytics ends a row with its progress bar
_NUMERIC = re.compile(r"[-+]?\.?\d|(?i:nan|inf|none|n/a)$")
_OF_A_PAIR = re.compile(r"^[:=]|:$")  # as in `loss     : 0.3`
_SECTION = re.compile(r"\| (\w+)/ +\| +\|")  # Stable-Baselines3 groups its rows under these
_ALL = ("all", "overall", "total")  # the label of a row that is not of one class alone
_MARKS = "cp"  # a column of skorch's, which is empty unless it saved a checkpoint
_FIRST_ROW_WITHIN = 4  # lines, or it was no heading


class Table:
    """The latest that has a wanted column. Other lines may stand between its rows."""

    def __init__(self, is_wanted: Callable[[str], bool]) -> None:
        self._is_wanted = is_wanted
        self._columns: list[str] = []
        self._lines_left: float = 0
        self._has_total = False

    @property
    def is_open(self) -> bool:
        return bool(self._columns)

    def begins(self, line: str) -> bool:
        cells = _cells(line)
        if len(cells) < 2 or any(_NUMERIC.match(cell) or _OF_A_PAIR.search(cell) for cell in cells):
            return False
        if any(map(self._is_wanted, cells)):
            self._columns, self._lines_left, self._has_total = cells, _FIRST_ROW_WITHIN, False
            return True
        if len(cells) == len(self._columns) and all(map(words, cells)):
            self._columns = []  # its rows could be taken for ours
        return False

    def rewrite(self, line: str) -> str | None:
        """None if it is no row. An empty text if it is a row of one class beneath their total."""
        if not self._columns:
            return None
        cells = _cells(line) if _BORDER.search(line) else _BAR.sub("", line).split()
        while len(cells) > len(self._columns) and not _NUMERIC.match(cells[1]):
            cells[:2] = [f"{cells[0]}_{cells[1]}"]  # a label of several words
        numbers = sum(bool(_NUMERIC.match(cell)) for cell in cells)
        if numbers == len(cells) == len(self._columns) - 1 and _MARKS in self._columns:
            cells.insert(self._columns.index(_MARKS), "-")
        if not 0 <= len(cells) - len(self._columns) <= 1 or 2 * numbers < len(cells):
            self._pass_over(line)
            return None
        self._lines_left = float("inf")
        is_labelled = len(cells) > len(self._columns) or not _NUMERIC.match(cells[0])
        label = cells[0] if is_labelled else ""
        if label and self._has_total:
            return ""
        self._has_total = label.lower() in _ALL
        prefix = "" if self._has_total or not label else f"{_as_label(label)}'s "
        pairs = zip(self._columns, cells[-len(self._columns) :], strict=True)
        return " | ".join(f"{prefix}{name}: {cell}" for name, cell in pairs if cell != label)

    def _pass_over(self, line: str) -> None:
        if line.strip():
            self._lines_left -= 1
        if self._lines_left <= 0:
            self._columns = []


def _cells(line: str) -> list[str]:
    plain = _BAR.sub("", line).strip()
    parts = _BORDER.split(plain) if _BORDER.search(plain) else _GAP.split(plain)
    return [cell for part in parts if (cell := part.strip().removesuffix(")"))]


def _as_label(text: str) -> str:
    return re.sub(r"\W+", "_", text)


def with_section(line: str, above: str) -> str:
    """For a row such as `|    mean_reward | 61.5 |`. `above` ends with the lines before it."""
    if not line.startswith("|    ") or not (sections := _SECTION.findall(above)):
        return line
    return f"{sections[-1]}'s {line[1:].lstrip()}"
