"""Reads scalars from the finished lines of a trial's output."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from guild_raytune.compat.guild.patterns import NUMBER, OutputPatterns
from guild_raytune.core.scalars import Example, Scalar
from guild_raytune.metrics.series import Reading, Series
from guild_raytune.metrics.sources.line_parser import LONGEST, SPLITS, LineParser, Pair, without_bar
from guild_raytune.metrics.sources.numbers import Number

COLOUR = re.compile(r"\x1b\[[\d;]*m")

_GUILD_DEFAULT = re.compile(rf"([^\s:]+):\s+({NUMBER})(?:\s+\((?:(?:step\s+)?(\d+)|.*)\))?\s*")
_COLON_AND_NUMBER = re.compile(rf":[^\S\n]+{NUMBER}.*")
_MAPPING = re.compile(r"""\{["'].*""")
_COUNTER = re.compile(
    r"(?<![a-z])(?:fold|epoch|episode|ep|step|iteration|iter|round|update|batch)[\W_]{0,4}(\d{1,18})",
    re.IGNORECASE,
)
_OWN_PATTERN = "or give the operation a pattern in 'output-scalars'"


def objective_pattern(name: str) -> str:
    """For Guild, in a lone re-run: `NAME: 0.3`, `NAME=0.3` or `NAME 0.3`, as a whole name."""
    words = (*SPLITS, "best", "min", "max", "batch", "running")
    not_qualified = "".join(rf"(?<!\b(?i:{word}) )" for word in words)
    value = rf"(?:tensor\(|np\.float\d+\()?({NUMBER})(?![\w/:]|[.,']\d)"
    return (
        rf"(?<![\w/.-]){not_qualified}{re.escape(name)}"
        rf"""(?:["']?[ \t]*[:=][ \t]*["']?|[ \t]+){value}"""
    )


def _counters(text: str) -> tuple[int, ...]:
    return tuple(map(int, _COUNTER.findall(text)))


class Printed:
    def __init__(
        self,
        objective: str,
        patterns: list[Any] | None,
        flags: Collection[str],
        series: str | None = None,
        further: Collection[str] = (),
    ) -> None:
        """`patterns` are the operation's `output-scalars`; None leaves it to us.

        The `further` metrics are each read with the same care as the objective.
        """
        self._further = {n: Printed(n, None, flags) for n in further if patterns is None}
        self._objective, self._flags = objective, flags
        self._own = None if patterns is None else OutputPatterns(patterns)
        self._parser, self._series = LineParser(objective), Series(objective, series)
        self._leaf = objective.rpartition("/")[2]
        # Each takes the rest of its line, so that a long one is found once.
        self._hints = (_COLON_AND_NUMBER, re.compile(f"{re.escape(self._leaf)}.*"))
        self._step: int | None = None
        self._own_example: Example | None = None
        self._unreadable = ""

    @property
    def example(self) -> Example | None:
        """The first line that gave the objective."""
        if first := self._series.first:
            return Example(first.line, first.number.value, first.pair.full_name)
        return self._own_example

    @property
    def problem(self) -> str:
        """Why the objective cannot be read from this output, if so."""
        if not (rivals := self._series.rivals):
            problems = (each.problem for each in self._further.values())
            return self._unreadable or next(filter(None, problems), "")
        lines = "".join(f"\n    | {line[:300]}" for line in dict.fromkeys(rivals.values()) if line)
        return (
            f"the objective '{self._objective}' could mean {' or '.join(rivals)}. Name one with "
            f"--minimize or --maximize, {_OWN_PATTERN}.{lines}"
        )

    def read(self, text: str, now: float) -> Iterator[Scalar]:
        if not self._further:
            yield from self._read_lines(text, now)
            return
        for line in text.splitlines():  # so that the scalars of a step stay together
            yield from (s for s in self._read_lines(line, now) if s.name not in self._further)
            for name, reader in self._further.items():
                yield from (scalar for scalar in reader.read(line, now) if scalar.name == name)

    def _read_lines(self, text: str, now: float) -> Iterator[Scalar]:
        plain = COLOUR.sub("", text) if "\x1b" in text else text
        for line in plain.split("\n") if self._own else self._likely_lines(plain):
            yield from self._read_own(line, now) if self._own else self._read(line[:LONGEST], now)

    def flush(self, now: float | None = None) -> list[Scalar]:
        """The steps that were held back long enough, or without `now` all of them."""
        own = self._series.decide() if now is None or self._series.is_due(now) else []
        return own + [scalar for each in self._further.values() for scalar in each.flush(now)]

    def _likely_lines(self, text: str) -> Iterator[str]:
        """A look at each line would hold up a trial that prints a lot."""
        patterns = (*self._hints, _MAPPING) if "{" in text else self._hints
        hints = (found.start() for hint in patterns for found in hint.finditer(text))
        for start in sorted({text.rfind("\n", 0, position) + 1 for position in hints}):
            end = text.find("\n", start)
            yield text[start:end] if end >= 0 else text[start:]

    def _set_step(self, step: float | None) -> None:
        if step is not None and 0 <= step < 2**62:
            self._step = int(step)

    def _read_own(self, line: str, now: float) -> Iterator[Scalar]:
        assert self._own
        values = self._own.match(line)
        self._set_step(values.pop("step", None) if self._objective != "step" else None)
        if self._objective in values and not self._own_example:
            self._own_example = Example(line, values[self._objective])
        counters = _counters(line) if self._objective in values else ()
        return (Scalar(n, value, now, self._step, counters=counters) for n, value in values.items())

    def _read(self, line: str, now: float) -> Iterator[Scalar]:
        if plain := _GUILD_DEFAULT.fullmatch(line):
            self._set_step(float(plain[3]) if plain[3] else None)
            if plain[1] == "step" != self._objective:
                self._set_step(float(plain[2]))
                return
            if plain[1] != self._objective:
                if plain[1] not in self._flags:
                    yield Scalar(plain[1], float(plain[2]), now, self._step)
                line = line if self._leaf in line[plain.end(2) :] else ""
        is_mapping = "{" in line and _MAPPING.search(line)
        if is_mapping or self._leaf in line:
            yield from self._read_pairs(without_bar(line), now, bool(is_mapping))

    def _read_pairs(self, line: str, now: float, is_mapping: bool) -> Iterator[Scalar]:
        pairs = list(self._parser.pairs(line))
        wanted = [pair for pair in pairs if self._series.could_be(pair)]
        steps = [step for pair in self._unique(wanted, line) for step in self._add(pair, line, now)]
        yield from steps
        if not (wanted or is_mapping):
            return
        for pair in pairs:
            name = pair.full_name
            is_other = name not in (self._objective, self._series.chosen, *self._flags)
            is_undecided = pair in wanted and not self._series.chosen
            if is_other and not is_undecided and pair.is_metric and isinstance(pair.number, Number):
                yield Scalar(name, pair.number.value, now, self._step)

    def _unique(self, pairs: list[Pair], line: str) -> list[Pair]:
        by_name: dict[str, Pair] = {}
        for pair in pairs:
            first = by_name.setdefault(pair.full_name, pair)
            numbers = [
                each.number.value for each in (first, pair) if isinstance(each.number, Number)
            ]
            if len(set(map(repr, numbers))) > 1 and self._may_count(pair):
                self._refuse(f"'{self._objective}' stands twice in this line", "names apart", line)
        return sorted(by_name.values(), key=lambda pair: pair.full_name != self._objective)

    def _may_count(self, pair: Pair) -> bool:
        return self._series.chosen in (None, pair.full_name)

    def _add(self, pair: Pair, line: str, now: float) -> list[Scalar]:
        if not isinstance(pair.number, Number):
            if self._may_count(pair):
                reason = (
                    f"{self._objective} is '{pair.number}' here, which could mean several numbers"
                )
                self._refuse(reason, "it as in 1875.25", line)
        elif not self._unreadable:
            value, counters = pair.number.value, _counters(line[: pair.start])
            scalar = Scalar(self._objective, value, now, self._step, counters=counters)
            return self._series.add(Reading(pair, pair.number, line, scalar))
        return []

    def _refuse(self, reason: str, remedy: str, line: str) -> None:
        message = f"{reason}. Have the script print {remedy}, {_OWN_PATTERN}.\n    | {line[:300]}"
        self._unreadable = self._unreadable or message
