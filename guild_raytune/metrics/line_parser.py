"""Finds the pairs of a name and a number in one line of output, and what qualifies each name."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from guild_raytune.metrics import numbers
from guild_raytune.metrics.numbers import AmbiguousError, Number

SPLITS = tuple("train training trn val valid validation test testing dev eval evaluation".split())
LONGEST = 10_000  # characters of a line that are searched

_NAME = r"[^\W\d][\w./@-]{0,80}"
_START = r"(?<![\w/.@])(?<![^\W\d]-)"
_SEPARATOR = r"""["']? {0,40}(?:[:=|\u2502\uff1a]|->|\u2192|(?<= )is )\s{0,40}["']?"""
_SPLIT = rf"(?<![\w./-])(?P<split>(?i:{'|'.join(SPLITS)}))(?![\w/-]|\.\w|:\d)"
_CONTEXT = re.compile(rf"""["'](?P<key>{_NAME})["']: *\{{|(?P<brace>[{{}}])|{_SPLIT}""")
_QUALIFIER = re.compile(r"(?<![\w./-])([^\W\d_]{1,40})(:?) +\Z")
_NOT_QUALIFIERS = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL", "final", "Final", "FINAL")
SUMMARIES = ("best", "min", "max", "batch", "running")  # `best loss` is another metric
_NOT_METRICS = re.compile(
    r"(?:global.?|current.?|num.?|n_)?(?:epoch|step|iter|iteration|itr|it|ep|batch|round|episode"
    r"|update|fold|rank|pid|seed|trial|line)s?(?:.?(?:idx|index|num))?"
    r"|eta|ts|date|timestamp|asctime|created|root|.*\.(?:py|cc|cpp)"
    r"|a|about|after|and|at|by|for|from|in|is|of|on|than|to|took|was|with",
    re.IGNORECASE,
)
# What a script prints can land on the row of a tqdm bar, right after it.
_TQDM = re.compile(r"\[\d[\d:]+(?:<[\d:?]+)?, +[\d.?]+\w*/\w(?:[^\[\]]|\[[^\[\]]*\])*\]?")
_OTHER_BAR = re.compile(r"\d%\|[ \d#\u2580-\u259f]*\| *\d|\d:\d\d:\d\d •")
_KERAS = re.compile(r"\s*(\d+)/(\d+|Unknown) (?:\[[=>.]+\]|━)")


class Pair(NamedTuple):
    """`Val: kl loss 0.3` has the name `loss`, the section `val` and the qualifier `kl`."""

    name: str
    number: Number | AmbiguousError
    section: tuple[str, ...]
    qualifier: str  # the word right before the name
    is_labelled: bool  # the qualifier has a colon, as in `Val: loss`
    start: int
    is_marked: bool  # by `:` or the like, and not by a space alone
    is_contradicted: bool = False  # the line has another number under the same full name

    @property
    def prefix(self) -> tuple[str, ...]:
        is_new = self.qualifier and self.qualifier not in self.section
        return (*self.section, self.qualifier) if is_new else self.section

    @property
    def full_name(self) -> str:
        return "/".join([*self.prefix, self.name])

    def matches(self, metric: str) -> bool:
        """Whether it may be that metric. `Val: loss` matches both `loss` and `val/loss`."""
        *prefix, leaf = metric.split("/")
        if self.name == metric:
            return self.qualifier not in SUMMARIES
        if self.name != leaf or not set(prefix) <= set(self.prefix):
            return False
        return self.qualifier in prefix or self.qualifier not in SUMMARIES

    @property
    def is_metric(self) -> bool:
        """Whether it is neither a counter, nor a time stamp, nor words that precede a number."""
        if not isinstance(self.number, Number) or _NOT_METRICS.fullmatch(self.name):
            return False
        is_stamp = self.name.lower() in ("t", "time") and self.number.value > 1e9
        return not is_stamp and (self.is_marked or self.number.decimals is not None)


class LineParser:
    def __init__(self, *known: str) -> None:
        """Each of the `known` metrics is a name, whatever characters it holds."""
        names = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
        self._pair = re.compile(
            rf"{_START}(?P<name>{names}|{_NAME})"
            rf"(?:(?P<mark>{_SEPARATOR})|[ \t]{{1,40}}){numbers.VALUE}"
        )

    def pairs(self, line: str) -> Iterator[Pair]:
        split, keys, seen, done = "", list[str](), set[str](), 0
        while found := self._pair.search(line, done):
            name, gap = found["name"], line[done : found.start()]
            for token in _CONTEXT.finditer(gap):
                split = (token["split"] or split).lower()
                if token["brace"] == "}":
                    keys = keys[:-1]
                elif token["key"] or token["brace"]:
                    keys.append(token["key"] or "")
            number = _number(found)
            done = number.end if isinstance(number, Number) else found.end()
            if number is not None:
                names_split = not set(SPLITS).isdisjoint(re.split(r"[\W_]", name.lower()))
                outer = "" if names_split or keys else split
                section = tuple(filter(None, [outer, *keys]))
                pair = Pair(
                    name, number, section, *_qualifier(gap), found.start(), bool(found["mark"])
                )
                if pair.full_name in seen and not pair.qualifier and not keys:
                    pair = pair._replace(section=())  # as in `train loss 0.1 | loss 0.3`
                seen.add(pair.full_name)
                yield pair
            if name.lower() in SPLITS:
                split = name.lower()


def _number(found: re.Match[str]) -> Number | AmbiguousError | None:
    try:
        return numbers.read(found)
    except AmbiguousError as error:
        return error


def _qualifier(gap: str) -> tuple[str, bool]:
    found = _QUALIFIER.search(gap[-50:])
    if not found or found[1] in _NOT_QUALIFIERS:
        return "", False
    return found[1].lower(), bool(found[2])


def without_bar(line: str) -> str:
    """A progress bar is never read, since it shows running values."""
    if "[" in line and (bar := _TQDM.search(line)):
        line = line[bar.end() :]
    keras = _KERAS.match(line)
    return "" if _OTHER_BAR.search(line) or (keras and keras[1] != keras[2]) else line
