"""Takes readings from the finished lines of a trial's output."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from guild_raytune.compat.guild.patterns import NUMBER, OutputPatterns
from guild_raytune.core.scalars import OUTPUT, Counters
from guild_raytune.core.text import COLOUR
from guild_raytune.metrics.line_parser import (
    LONGEST,
    SPLITS,
    SUMMARIES,
    LineParser,
    Pair,
    without_bar,
)
from guild_raytune.metrics.numbers import Number
from guild_raytune.metrics.readings import Reading

_GUILD_DEFAULT = re.compile(rf"([^\s:]+):\s+({NUMBER})(?:\s+\((?:(?:step\s+)?(\d+)|.*)\))?\s*")
_COLON_AND_NUMBER = re.compile(rf":[^\S\n]+{NUMBER}.*")
_MAPPING = re.compile(r"""\{["'].*""")
_COUNTER = re.compile(
    r"(?<![a-z])(fold|epoch|episode|ep|step|iteration|iter|round|update|batch)[\W_]{0,4}(\d{1,18})",
    re.IGNORECASE,
)


def objective_pattern(name: str) -> str:
    """For Guild, in a lone re-run: `NAME: 0.3`, `NAME=0.3` or `NAME 0.3`, as a whole name."""
    not_qualified = "".join(rf"(?<!\b(?i:{word}) )" for word in (*SPLITS, *SUMMARIES))
    value = rf"(?:tensor\(|np\.float\d+\()?({NUMBER})(?![\w/:]|[.,']\d)"
    return (
        rf"(?<![\w/.-]){not_qualified}{re.escape(name)}"
        rf"""(?:["']?[ \t]*[:=][ \t]*["']?|[ \t]+){value}"""
    )


class Printed:
    def __init__(
        self, judged: Sequence[str], patterns: list[Any] | None, flags: Collection[str]
    ) -> None:
        """Lines that may hold a `judged` metric are read closely. Of the others, only those in
        Guild's own form and mappings are read. `patterns` are the operation's `output-scalars`,
        which replace all that."""
        self._judged, self._flags, self._parser = judged, flags, LineParser(*judged)
        self._own = None if patterns is None else OutputPatterns(patterns)
        self._leaves = [name.rpartition("/")[2] for name in judged]
        # Each takes the rest of its line, so that a long one is found once.
        self._hints = [_COLON_AND_NUMBER, *(re.compile(f"{re.escape(n)}.*") for n in self._leaves)]
        self._step: int | None = None

    def read(self, text: str, now: float) -> Iterator[Reading]:
        plain = COLOUR.sub("", text) if "\x1b" in text else text
        if self._own:
            for line in plain.split("\n"):
                yield from self._read_by_patterns(self._own.match(line), line, now)
        else:
            for line in self._likely_lines(plain):
                yield from self._read(line[:LONGEST], now)

    def _likely_lines(self, text: str) -> Iterator[str]:
        """A look at each line would hold up a trial that prints a lot."""
        patterns = (*self._hints, _MAPPING) if "{" in text else self._hints
        hints = (found.start() for hint in patterns for found in hint.finditer(text))
        for start in sorted({text.rfind("\n", 0, position) + 1 for position in hints}):
            end = text.find("\n", start)
            yield text[start:end] if end >= 0 else text[start:]

    def _set_step(self, step: float) -> None:
        if 0 <= step < 2**62:
            self._step = int(step)

    def _read_by_patterns(
        self, values: dict[str, float], line: str, now: float
    ) -> Iterator[Reading]:
        if "step" in values and "step" not in self._judged:
            self._set_step(values.pop("step"))
        for name, value in values.items():
            counters = _counters(line) if name in self._judged else ()
            yield Reading(OUTPUT, name, value, now, self._step, counters, line=line)

    def _read(self, line: str, now: float) -> Iterator[Reading]:
        rest = line
        if plain := _GUILD_DEFAULT.fullmatch(line):
            name, value = plain[1], float(plain[2])
            if plain[3]:
                self._set_step(float(plain[3]))
            if name not in self._judged:
                if name == "step":
                    self._set_step(value)
                    return
                if name not in self._flags:
                    yield Reading(OUTPUT, name, value, now, self._step)
                rest = line[plain.end(2) :]
        is_mapping = not plain and "{" in line and _MAPPING.search(line)
        if is_mapping or any(leaf in rest for leaf in self._leaves):
            yield from self._read_pairs(without_bar(line), now, bool(is_mapping))

    def _read_pairs(self, line: str, now: float, is_mapping: bool) -> Iterator[Reading]:
        """Those that may be judged come first, and of those the ones with no label."""
        wanted: dict[str, Pair] = {}
        others = []
        for pair in self._parser.pairs(line):
            if not any(map(pair.matches, self._judged)):
                others.append(pair)
            elif _contradicts(first := wanted.setdefault(pair.full_name, pair), pair):
                wanted[pair.full_name] = first._replace(is_contradicted=True)
        for name in sorted(wanted, key=lambda name: name not in self._judged):
            pair = wanted[name]
            value = pair.number.value if isinstance(pair.number, Number) else math.nan
            counters = _counters(line[: pair.start])
            yield Reading(OUTPUT, name, value, now, self._step, counters, "", line, pair)
        if not (wanted or is_mapping):
            return
        for pair in others:
            is_own = pair.full_name not in self._flags and pair.full_name not in self._judged
            if is_own and pair.is_metric and isinstance(pair.number, Number):
                yield Reading(OUTPUT, pair.full_name, pair.number.value, now, self._step)


def _contradicts(first: Pair, second: Pair) -> bool:
    values = (each.number.value for each in (first, second) if isinstance(each.number, Number))
    return first is not second and len(set(map(repr, values))) > 1


def _counters(text: str) -> Counters:
    return tuple((name.lower(), int(count)) for name, count in _COUNTER.findall(text))
