"""Reads scalars from the finished lines of a trial's output."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from guild_raytune.compat.guild.patterns import NUMBER, OutputPatterns
from guild_raytune.core.events import Scalar

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# What a script prints can land on the row of a tqdm bar, right after it.
_TQDM = re.compile(r".*?\[\d[\d:]+(?:<|, +[\d.?]+\w*/\w)(?:[^\[\]]|\[[^\[\]]*\])*\]?")
_OTHER_BAR = re.compile(r"\d%\|| - ETA: |\d:\d\d:\d\d •")
_KERAS = re.compile(r"\s*(\d+)/(\d+|Unknown) (?:\[[=>.]+\]|━)")
_GUILD_DEFAULT = re.compile(rf"([^\s:]+):\s+({NUMBER})(?:\s+\((?:(?:step\s+)?(\d+)|.*)\))?\s*")
_COLON_AND_NUMBER = re.compile(rf":[^\S\n]+{NUMBER}.*")
# These make another name of the one that follows. `Average loss` is still `loss`.
_QUALIFIERS = """train training trn val valid validation test testing dev eval evaluation
best min max batch running""".split()
_LONGEST = 10_000  # characters of a line that are searched


def objective_pattern(name: str) -> str:
    """`NAME: 0.3`, `NAME=0.3` or `NAME 0.3`, but not as the tail of a longer name."""
    not_qualified = "".join(rf"(?<!\b(?i:{word}) )" for word in _QUALIFIERS)
    value = rf"(?:tensor\(|np\.float\d+\()?({NUMBER})(?![\w/:]|\.\d)"
    return (
        rf"(?<![\w/.-]){not_qualified}{re.escape(name)}"
        rf"""(?:["']?[ \t]*[:=][ \t]*["']?|[ \t]+){value}"""
    )


class Printed:
    def __init__(self, objective: str, patterns: list[Any] | None, flags: Collection[str]) -> None:
        """`patterns` are the operation's `output-scalars`; None leaves it to us."""
        self._objective, self._flags = objective, flags
        self._own = None if patterns is None else OutputPatterns(patterns)
        self._loose = re.compile(objective_pattern(objective))
        # Each takes the rest of its line, so that a long one is found once.
        self._hints = (_COLON_AND_NUMBER, re.compile(f"{re.escape(objective)}.*"))
        self._step: int | None = None

    def read(self, text: str, now: float) -> Iterator[Scalar]:
        plain = _COLOUR.sub("", text) if "\x1b" in text else text
        for line in plain.split("\n") if self._own else self._likely_lines(plain):
            values = self._own.match(line) if self._own else self._match(line[:_LONGEST])
            step = values.pop("step", None) if self._objective != "step" else None
            if step is not None and 0 <= step < 2**62:
                self._step = int(step)
            yield from (Scalar(name, value, now, self._step) for name, value in values.items())

    def _likely_lines(self, text: str) -> Iterator[str]:
        """A look at each line would hold up a trial that prints a lot."""
        hints = (found.start() for hint in self._hints for found in hint.finditer(text))
        for start in sorted({text.rfind("\n", 0, position) + 1 for position in hints}):
            end = text.find("\n", start)
            yield text[start:end] if end >= 0 else text[start:]

    def _match(self, line: str) -> dict[str, float]:
        values = {}
        if plain := _GUILD_DEFAULT.fullmatch(line):
            if plain[1] not in self._flags or plain[1] == "step":
                values[plain[1]] = float(plain[2])
            if plain[3]:
                values["step"] = float(plain[3])
        elif self._objective in line and (found := self._loose.search(_without_bar(line))):
            values[self._objective] = float(found[1])
        return values


def _without_bar(line: str) -> str:
    if "[" in line and (bar := _TQDM.match(line)):
        line = line[bar.end() :]
    keras = _KERAS.match(line)
    return "" if _OTHER_BAR.search(line) or (keras and keras[1] != keras[2]) else line
