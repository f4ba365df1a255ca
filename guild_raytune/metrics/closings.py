"""Finds what a script states as its result, once a training is over."""

import math
import statistics
from collections import deque
from collections.abc import Iterator

from guild_raytune.core import metric_names
from guild_raytune.core.metric_names import SPLIT_WORDS, TRAIN
from guild_raytune.core.scalars import FOLD, OUTPUT, RANK
from guild_raytune.core.statements import Says, Statement, quoted
from guild_raytune.metrics import batches, counters, labels
from guild_raytune.metrics.readings import Reading, stating

_Moment = tuple[float, int]
_MOST_WORDINGS, _MOST_LINES = 200, 100


class Closings:
    """A printed line closes a training if it follows the last step, and is the only one of its
    kind in that training. So `best so far`, which every epoch prints, does not."""

    def __init__(self) -> None:
        self._lines: dict[tuple[str, ...], deque[Reading]] = {}
        self._began: _Moment = (-math.inf, 0)
        self.ranks = 1.0
        # An integration has said what these values are, and a script may print them too.
        self.known = deque[float](maxlen=_MOST_LINES)

    def note(self, reading: Reading) -> None:
        """For each printed reading that may be the objective, or sums it up."""
        kind = reading.name, reading.wording, reading.heading, *counters.names(reading.counters)
        if kind not in self._lines and len(self._lines) == _MOST_WORDINGS:
            del self._lines[next(iter(self._lines))]
        self._lines.setdefault(kind, deque(maxlen=_MOST_LINES)).append(reading)

    def end_training(self, last: Reading | None, until: _Moment = (math.inf, 0)) -> list[Reading]:
        """`last` is its last step."""
        began, self._began = self._began, until
        found = []
        for lines in self._lines.values():
            own = [each for each in lines if began <= each.moment < until]
            if own and self._are_one(own) and (not last or own[0].moment > last.moment):
                values = [each.value for each in own]
                mean = values[0] if len(set(values)) == 1 else statistics.fmean(values)
                found.append(own[-1]._replace(value=mean))
        return list(self._statements(sorted(found, key=lambda each: each.moment), last))

    def _are_one(self, lines: list[Reading]) -> bool:
        """Each rank may print it."""
        if len({counters.progress(each.counters) for each in lines}) > 1:
            return False
        is_each_ranks = len({each.counter(RANK) for each in lines}) == len(lines)
        return is_each_ranks or len(lines) == self.ranks or len({e.value for e in lines}) == 1

    def _statements(self, lines: list[Reading], last: Reading | None) -> Iterator[Reading]:
        for line in lines:
            is_known = any(abs(value - line.value) <= line.rounding for value in self.known)
            if not is_known and (says := _says(line, last)):
                closing = Statement(says, quoted(line.line), line.value, line.rounding)
                yield stating(OUTPUT, closing, line.time, line.order)


def _says(line: Reading, last: Reading | None) -> Says | None:
    assert line.pair
    marks = labels.of(line, last)
    if labels.is_no_result(line, last) or batches.is_batch(line):
        return None
    if TRAIN in marks and metric_names.split_of(f"{line.wording} {line.name}") == TRAIN:
        return None
    if last and labels.is_test(line, last):
        return None
    is_of_one_fold = FOLD in marks and "out" not in marks
    if marks & (labels.OVER_FOLDS | labels.AVERAGES | {"out"}) and not is_of_one_fold:
        return Says.AVERAGE
    if marks & labels.BESTS:
        return Says.BEST
    if not last:
        return None
    if abs(line.value - last.value) <= line.rounding + last.rounding:
        return Says.KEEPS_LAST if "final" in marks else None
    is_doubtful = counters.is_before(line.counters, last.counters) or _is_another_metric(line, last)
    if is_doubtful and not (labels.is_closing(line, last) or marks & labels.COMBINED):
        return None
    is_own_series = last.pair and last.pair.full_name == line.pair.full_name
    return Says.FINAL if is_own_series else Says.CLOSING


def _is_another_metric(line: Reading, last: Reading) -> bool:
    """As `kl loss` is, and `Restored model: loss` is not."""
    assert line.pair
    usual = ("", last.pair.qualifier if last.pair else "", *SPLIT_WORDS)
    return line.pair.qualifier not in usual and not line.pair.is_labelled
