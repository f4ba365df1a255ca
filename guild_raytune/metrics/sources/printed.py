"""Takes readings from the finished lines of a trial's output."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from guild_raytune.compat.guild.patterns import NUMBER, OutputPatterns, are_guilds_own
from guild_raytune.core import metric_names
from guild_raytune.core.metric_names import SPLIT_WORDS, words
from guild_raytune.core.scalars import FOLD, OUTPUT, Counters
from guild_raytune.core.statements import Says, Statement
from guild_raytune.core.text import COLOUR
from guild_raytune.metrics import counters
from guild_raytune.metrics.line_parser import (
    LONGEST,
    SUMMARIES,
    LineParser,
    Pair,
    sums_up,
    without_bar,
)
from guild_raytune.metrics.numbers import Number
from guild_raytune.metrics.readings import Reading, stating
from guild_raytune.metrics.sources import tables
from guild_raytune.metrics.sources.remarks import Remarks

_GUILD_DEFAULT = re.compile(rf"([^\s:]+):\s+({NUMBER})(?:\s+\((?:(?:step\s+)?(\d+)|.*)\))?\s*")
_COLON_AND_NUMBER = re.compile(rf":[^\S\n]+{NUMBER}.*")
_MAPPING = re.compile(r"""\{["'].*""")
_ANY_LINE = re.compile(r".+")
_NO_VALUE = re.compile(r"""(?<=[:=] )(?:None|null|N/A)\b|(?<=[:=])(?:None|null|N/A)\b""", re.I)
_WANDB = "wandb: "  # its closing printout is rounded, and repeats what was logged


def objective_pattern(name: str) -> str:
    """For Guild, in a lone re-run: `NAME: 0.3`, `NAME=0.3` or `NAME 0.3`, as a whole name."""
    not_qualified = "".join(rf"(?<!\b(?i:{word}) )" for word in (*SPLIT_WORDS, *SUMMARIES))
    value = rf"(?:tensor\(|np\.float\d+\()?({NUMBER})(?![\w/:]|[.,']\d)"
    return (
        rf"(?<![\w/.-]){not_qualified}{re.escape(name)}"
        rf"""(?:["']?[ \t]*[:=][ \t]*["']?|[ \t]+){value}"""
    )


class Printed:
    def __init__(
        self, judged: Sequence[str], patterns: list[Any] | None, flags: Collection[str]
    ) -> None:
        """Lines that may hold a `judged` metric are read closely. The first is the objective. Of
        the other lines, only those in Guild's own form and mappings are read. `patterns` are the
        operation's `output-scalars`, which replace all that."""
        self._judged, self._flags, self._parser = judged, flags, LineParser(*judged)
        self._objective = judged[0]
        self._own = self._for_tests = None
        if patterns and are_guilds_own(patterns):
            self._for_tests = OutputPatterns([each for each in patterns if "Test" in each])
        elif patterns is not None:
            self._own = OutputPatterns(patterns)
        self._leaves = {leaf for name in judged for leaf in _leaves(name)}
        # Each takes the rest of its line, so that a long one is found once.
        self._hints = {leaf: re.compile(f"{re.escape(leaf)}.*") for leaf in self._leaves}
        self._table, self._remarks = tables.Table(self._is_judged), Remarks()
        self._step: int | None = None
        self._order = 0

    def read(self, text: str, now: float) -> Iterator[Reading]:
        plain = COLOUR.sub("", text) if "\x1b" in text else text
        if self._own:
            for line in plain.split("\n"):
                yield from self._read_by_patterns(self._own.match(line), line, now)
            return
        done = 0
        for start, end in self._likely_lines(plain):
            self._remarks.add(plain, done, start)
            line, done, order = plain[start:end][:LONGEST], start, self._order
            yield from self._read(line, now)
            if self._order != order:
                done = end + 1
        self._remarks.add(plain, done, len(plain))

    def close(self, now: float) -> list[Reading]:
        """What the script said after its last value."""
        return [stating(OUTPUT, each, now, self._order + 1) for each in self._remarks.close()]

    def _likely_lines(self, text: str) -> Iterator[tuple[int, int]]:
        """A look at each line would hold up a trial that prints a lot."""
        patterns = [_COLON_AND_NUMBER, *(p for leaf, p in self._hints.items() if leaf in text)]
        if "{" in text:
            patterns.append(_MAPPING)
        hints = (found.start() for hint in patterns for found in hint.finditer(text))
        starts = sorted({text.rfind("\n", 0, position) + 1 for position in hints})
        done = 0
        for start in (*starts, len(text)):
            while self._table.is_open and (row := _ANY_LINE.search(text, done, start)):
                yield row.span()
                done = row.end()
            if start < len(text):
                done = end if (end := text.find("\n", start)) >= 0 else len(text)
                yield start, done

    def _set_step(self, step: float) -> None:
        if 0 <= step < 2**62:
            self._step = int(step)

    def _read_by_patterns(
        self, values: dict[str, float], line: str, now: float
    ) -> Iterator[Reading]:
        if "step" in values and "step" not in self._judged:
            self._set_step(values.pop("step"))
        for name, value in values.items():
            counted = counters.read(line) if name in self._judged else ()
            yield Reading(OUTPUT, name, value, now, self._step, counted, line=line)

    def _is_judged(self, name: str) -> bool:
        """For a column, whose rows may add a label."""
        return any(words(name) == words(metric)[-len(words(name)) :] for metric in self._judged)

    def _read(self, line: str, now: float) -> Iterator[Reading]:
        if line.startswith(_WANDB):
            return
        if (row := self._table.rewrite(line)) is not None:
            yield from self._read_pairs(row, now, is_mapping=False)
            return
        if self._for_tests:
            tests = self._for_tests.match(line).items()
            yield from (Reading(OUTPUT, n, v, now) for n, v in tests if n not in self._judged)
        rest = line
        if plain := _GUILD_DEFAULT.fullmatch(line):
            name, value = plain[1], float(plain[2])
            if plain[3]:
                self._set_step(float(plain[3]))
            is_judged = any(metric_names.same(name, each) for each in self._judged)
            if not (is_judged or sums_up(name, self._objective)):
                if name == "step":
                    self._set_step(value)
                    return
                if name not in self._flags:
                    yield Reading(OUTPUT, name, value, now, self._step)
                rest = line[plain.end(2) :]
        is_mapping = not plain and "{" in line and _MAPPING.search(line)
        has_leaf = any(leaf in rest for leaf in self._leaves)
        if (has_leaf or self._table.is_open) and self._table.begins(line):
            return
        if is_mapping or has_leaf:
            line = tables.with_section(without_bar(line), self._remarks.text)
            yield from self._read_pairs(line, now, bool(is_mapping))

    def _read_pairs(self, line: str, now: float, is_mapping: bool) -> Iterator[Reading]:
        wanted: dict[str, Pair] = {}
        others = []
        for pair in self._parser.pairs(line):
            if not (any(map(pair.matches, self._judged)) or pair.sums_up(self._objective)):
                others.append(pair)
            elif _contradicts(first := wanted.setdefault(pair.full_name, pair), pair):
                wanted[pair.full_name] = first._replace(is_contradicted=True)
        if wanted:
            yield from self._wanted(wanted, line, now)
        elif self._lacks_value(line):
            missing = Statement(Says.DIVERGED, line.strip()[:200])
            yield stating(OUTPUT, missing, now, self._order)._replace(name=self._objective)
        for pair in others:
            name = pair.full_name
            is_told = wanted or is_mapping or metric_names.is_validation_of(name, self._objective)
            is_own = name not in self._flags and name not in self._judged
            if is_told and is_own and pair.is_metric and isinstance(pair.number, Number):
                yield Reading(OUTPUT, name, pair.number.value, now, self._step)

    def _lacks_value(self, line: str) -> bool:
        """As in `loss: None`."""
        filled, count = _NO_VALUE.subn("nan", line)
        return bool(count) and any(p.matches(self._objective) for p in self._parser.pairs(filled))

    def _wanted(self, pairs: dict[str, Pair], line: str, now: float) -> Iterator[Reading]:
        """Those with no label come first."""
        heading, epoch, before, after = "", Counters(), list[Statement](), list[Statement]()
        if any(p.matches(self._objective) or p.sums_up(self._objective) for p in pairs.values()):
            if self._remarks.text:
                heading, epoch = self._remarks.heading(), self._remarks.epoch()
            before, after = self._remarks.take(line, next(iter(pairs.values())).before)
            self._order += 3
        yield from (stating(OUTPUT, each, now, self._order - 1) for each in before)
        for name in sorted(pairs, key=lambda name: name not in self._judged):
            pair = pairs[name]
            value = pair.number.value if isinstance(pair.number, Number) else math.nan
            counted = self._counters(pair, line, epoch)
            yield Reading(
                OUTPUT, name, value, now, self._step, counted, "", line, pair, heading, self._order
            )
        yield from (stating(OUTPUT, each, now, self._order + 1) for each in after)

    def _counters(self, pair: Pair, line: str, epoch: Counters) -> Counters:
        own = counters.read(pair.before, pair.is_average) or counters.read(line)
        if not counters.progress(own):
            own += epoch
        if self._remarks.fold is not None and FOLD not in dict(own):
            own = ((FOLD, self._remarks.fold), *own)
        return own


def _leaves(metric: str) -> set[str]:
    """A line that has the metric, however it is spelt, holds one of these."""
    last = re.split(r"[/_ ]", metric.rstrip("/_ "))[-1]
    if len(last) < 3:
        return {metric.rpartition("/")[2]}
    return {last, last.lower(), last.title(), last.upper()}


def _contradicts(first: Pair, second: Pair) -> bool:
    values = (each.number.value for each in (first, second) if isinstance(each.number, Number))
    return first is not second and len(set(map(repr, values))) > 1
