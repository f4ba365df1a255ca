"""Finds the pairs of a name and a number in one line of output, and what qualifies each name."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from guild_raytune.core import metric_names
from guild_raytune.core.metric_names import SPLIT_WORDS, words
from guild_raytune.metrics import counters, numbers
from guild_raytune.metrics.numbers import AmbiguousError, Number

LONGEST = 10_000  # characters of a line that are searched

_NAME = r"[^\W\d][\w./@-]{0,80}"
_START = r"(?<![\w/.@])(?<![^\W\d]-)"
_SEPARATOR = r"""["']? {0,40}(?:[:=|\u2502\uff1a]|->|\u2192|(?<= )is )\s{0,40}["']?"""
_NOTE = r"(?: ?\((?:%|(?P<note>[A-Za-z][A-Za-z ]{0,20}))\))?"  # as in `loss (val): 0.3`
_SPLIT = rf"(?<![\w./-])(?P<split>(?i:{'|'.join(SPLIT_WORDS)}))(?![\w/-]|\.\w|:\d)"
_CONTEXT = re.compile(rf"""["'](?P<key>{_NAME})["']: *\{{|(?P<brace>[{{}}])|{_SPLIT}""")
_QUALIFIER = re.compile(r"(?<![\w./'-])(?:([^\W\d_]{1,40})(:?)|(\w{1,40})('s)) +\Z")
_AVERAGE = re.compile(r" ?\( *([-+]?\d+\.\d*(?:[eE][-+]?\d+)?|nan)\)")
_NOT_QUALIFIERS = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL", "final", "Final", "FINAL")
SUMMARIES = ("best", "highest", "lowest", "min", "max", "batch", "running")  # other metrics
_CLOSING_WORDS = {"best", "highest", "lowest", "final", "mean", "avg", "average", "cv", "oof"}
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
    before: str  # the line up to the name
    is_marked: bool  # by `:` or the like, and not by a space alone
    is_average: bool = False  # of the batches so far, from `value (average)`
    is_contradicted: bool = False  # the line has another number under the same full name

    @property
    def prefix(self) -> tuple[str, ...]:
        is_new = self.qualifier and self.qualifier not in self.section
        return (*self.section, self.qualifier) if is_new else self.section

    @property
    def full_name(self) -> str:
        return "/".join([*self.prefix, self.name])

    def matches(self, metric: str) -> bool:
        """Whether it may be that metric. `Val: loss` matches `loss`, `val/loss` and `val_loss`."""
        if self.qualifier in SUMMARIES and self.qualifier not in words(metric):
            return False
        if self.name == metric:
            return True
        wanted, own = words(metric), words(self.name)
        if len(wanted) < 2 or wanted[-len(own) :] != own:
            return False
        labels = set(words(" ".join(self.prefix)))
        if metric.endswith(f"/{self.name}"):  # any word of its line can tell it from a rival
            labels.update(word for word in words(self.before) if word not in SPLIT_WORDS)
        return labels.issuperset(wanted[: -len(own)])

    def sums_up(self, metric: str) -> bool:
        """As `best loss`, `best_loss` and `bestLoss` do the metric `loss`."""
        if self.qualifier in SUMMARIES:
            return self.qualifier in _CLOSING_WORDS and self._replace(qualifier="").matches(metric)
        return sums_up(self.name, metric)

    @property
    def is_metric(self) -> bool:
        """Whether it is neither a counter, nor a time stamp, nor words that precede a number."""
        if not isinstance(self.number, Number) or _NOT_METRICS.fullmatch(self.name):
            return False
        is_stamp = self.name.lower() in ("t", "time") and self.number.value > 1e9
        return not is_stamp and (self.is_marked or self.number.decimals is not None)


def sums_up(name: str, metric: str) -> bool:
    own, wanted = words(name), words(metric)
    if len(own) != len(wanted) + 1:
        return False
    is_led = own[0] in _CLOSING_WORDS and own[1:] == wanted
    return is_led or (own[-1] in _CLOSING_WORDS and own[:-1] == wanted)


class LineParser:
    def __init__(self, *known: str) -> None:
        """Each of the `known` metrics is a name, whatever characters it holds."""
        leaves = [name.rpartition("/")[2] for name in known]
        plain = {name for name in (*known, *leaves) if name and not _starts_with_split(name)}
        names = "|".join(map(re.escape, sorted(plain, key=len, reverse=True))) or _NAME
        self._pair = re.compile(
            rf"{_START}(?P<name>{names}|{_NAME}){_NOTE}"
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
                qualifier, is_labelled = _qualifier(gap)
                if found["note"]:
                    qualifier, is_labelled = "_".join(found["note"].lower().split()), True
                if is_labelled and qualifier != split and metric_names.split_of(qualifier):
                    split = ""  # as for LightGBM's `valid_1's`
                outer = "" if metric_names.split_of(name) or keys else split
                section, before = tuple(filter(None, [outer, *keys])), line[: found.start()]
                pair = Pair(
                    name, number, section, qualifier, is_labelled, before, bool(found["mark"])
                )
                if pair.full_name in seen and not pair.qualifier and not keys:
                    pair = pair._replace(section=())  # as in `train loss 0.1 | loss 0.3`
                seen.add(pair.full_name)
                yield _averaged(pair, _AVERAGE.match(line, done))
            if name.lower() in SPLIT_WORDS:
                split = name.lower()


def _starts_with_split(name: str) -> bool:
    """`val loss` is read as the name `loss` with a label, as in any other line."""
    first, *rest = name.split(" ")
    return len(rest) == 1 and first.lower() in SPLIT_WORDS


def _averaged(pair: Pair, average: re.Match[str] | None) -> Pair:
    """Only in a batch's line is `0.3 (0.4)` a running average. Elsewhere it may be a deviation."""
    if not average:
        return pair
    counted = counters.names(counters.read(pair.before, has_average=True))
    if set(counted).isdisjoint(counters.UPDATES):
        return pair
    return pair._replace(number=Number.plain(average[1]), is_average=True)


def _number(found: re.Match[str]) -> Number | AmbiguousError | None:
    try:
        return numbers.read(found)
    except AmbiguousError as error:
        return error


def _qualifier(gap: str) -> tuple[str, bool]:
    found = _QUALIFIER.search(gap[-50:])
    if not found or found[1] in _NOT_QUALIFIERS:
        return "", False
    return (found[1] or found[3]).lower(), bool(found[2] or found[4])


def without_bar(line: str) -> str:
    """A progress bar is never read, since it shows running values."""
    if "[" in line and (bar := _TQDM.search(line)):
        line = line[bar.end() :]
    keras = _KERAS.match(line)
    return "" if _OTHER_BAR.search(line) or (keras and keras[1] != keras[2]) else line
