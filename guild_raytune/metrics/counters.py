"""A script's own counts, such as the epoch, the batch, the fold and the rank."""

import math
import re
from collections.abc import Iterable, Mapping

from guild_raytune.core.scalars import FOLD, RANK, TOTAL, Counters

EPOCH, EPISODE, BATCH = "epoch", "episode", "batch"
UPDATES = ("round", "update", "step", "iteration", "iter", BATCH)

_COARSE_TO_FINE = (EPOCH, "ep", EPISODE, *UPDATES)
_NAMED = re.compile(
    rf"(?<![a-z/])(?<!best.)(?<!(?:per|num).)({'|'.join([FOLD, RANK, *_COARSE_TO_FINE])})"
    r"(?:.?idx|\(\w+\))?[\W_]{0,5}(\d{1,18}(?:\.\d+)?)(?![\d.]*[a-z]|\d|\.\d)"
    r"(?:\]?(?: ?/ *| of )(\d{1,18})(?![\d,]))?",
    re.IGNORECASE,
)
_LEADING = re.compile(r"\[(\d{1,9})\]\s|(\d{1,9}):\t")  # the round of a boosted model
_POSITION = re.compile(r"(?<![\w/.:-])(\d{1,12}) ?/ *\d+(?![\w/.:]| *━| \[=)")


def read(text: str, has_average: bool = False) -> Counters:
    """A bare `10/32` is a batch if an epoch is named too, or if the value has a running average."""
    found, totals = dict[str, float](), dict[str, float]()
    for name, count, total in reversed(_NAMED.findall(text)):
        if count.isdecimal() or name.lower() == EPOCH:
            found[name.lower()] = int(count) if count.isdecimal() else float(count)
            totals[name.lower()] = int(total or 0)
    if leading := _LEADING.match(text):
        found.setdefault("round", int(leading[1] or leading[2]))
    if (has_average or EPOCH in found) and (bare := _POSITION.search(_NAMED.sub(" ", text))):
        found.setdefault(BATCH, int(bare[1]))
    order = (RANK, FOLD, *_COARSE_TO_FINE)
    counted = tuple((name, found[name]) for name in order if name in found)
    total = next((totals.get(name) for name in names(counted)), None)
    return (*counted, (TOTAL, total)) if total else counted


def progress(counters: Counters) -> Counters:
    """Those that count the way through one training, the coarsest first."""
    return tuple(each for each in counters if each[0] not in (FOLD, RANK, TOTAL))


def names(counters: Counters) -> list[str]:
    return [name for name, _ in progress(counters)]


def is_before(first: Counters, second: Counters) -> bool:
    """False if they count different things."""
    return names(first) == names(second) and progress(first) < progress(second)


def of_logged(metrics: Mapping[str, float], given: Iterable[tuple[str, float]]) -> Counters:
    """A script may log its fold and its epoch beside its metrics."""
    counts = {name: metrics[name] for name in (FOLD, EPOCH) if name in metrics} | dict(given)
    return tuple((name, count) for name, count in counts.items() if math.isfinite(count))
