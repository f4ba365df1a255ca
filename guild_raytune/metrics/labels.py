"""What the words around a printed value mark it as."""

from guild_raytune.core import metric_names
from guild_raytune.core.metric_names import TEST, words
from guild_raytune.metrics import counters
from guild_raytune.metrics.readings import Reading

AVERAGES = frozenset(["mean", "avg", "average", "averaged"])
OVER_FOLDS = frozenset(["cv", "oof", "overall", "all", "folds", "cross"])
BESTS = frozenset(["best", "highest", "lowest", "restored", "restoring", "loaded"])
COMBINED = frozenset(["swa", "ema", "ensemble", "soup"])  # models that are made of several
_ENDS = frozenset(["final", "finished"])
_NOT_RESULTS = frozenset(
    "std stdev deviation baseline initial before previous worst teacher".split()
)


def of(reading: Reading, step: Reading | None = None) -> set[str]:
    """The words before and above it, less those that an ordinary `step` has too."""
    own = set(words(f"{reading.heading} {reading.wording} {reading.name}"))
    return own - of(step) if step else own


def is_closing(reading: Reading, step: Reading | None = None) -> bool:
    """Without a step to compare with, an average may well be of one epoch's batches."""
    marks = OVER_FOLDS | BESTS | _ENDS
    return not of(reading, step).isdisjoint(marks | AVERAGES if step else marks)


def is_test(reading: Reading, step: Reading) -> bool:
    """Many scripts call their validation a test, and then that is their curve."""
    is_named = metric_names.split_of(f"{reading.heading} {reading.wording}") == TEST
    return is_named and TEST in of(reading, step)


def is_no_result(reading: Reading, step: Reading | None) -> bool:
    return not of(reading, step).isdisjoint(_NOT_RESULTS)


def is_notice_of_gain(reading: Reading) -> bool:
    """As in `New best model! loss: 0.3`, with no counter of its own."""
    if not reading.pair or "best" not in reading.pair.before.lower():
        return False
    is_counted = counters.progress(counters.read(reading.pair.before))
    return not is_counted and not of(reading).isdisjoint(["new", "saving", "saved"])
