"""Decides which readings of the objective's series are steps, and where a training ends."""

from collections import Counter

from guild_raytune.core.scalars import FOLD, REPORT, Counters
from guild_raytune.core.statements import Says, Statement
from guild_raytune.metrics import counters, labels, rivals
from guild_raytune.metrics.readings import Reading, stating


class Evaluations:
    """A step goes on from the one before it: by the script's count, or else by its wording.

    Any other reading is set aside until the next one shows what it was.
    """

    def __init__(self, objective: str) -> None:
        self._objective = objective
        self.last: Reading | None = None  # the last step
        self._earlier: Reading | None = None  # it counts back, as the start of a new training does
        self._aside: Reading | None = None  # it is worded in another way
        self._interleaved = Counter[str]()  # the wordings that have come between this one's steps
        self._batch_wordings: set[str] = set()
        self._fold: float | None = None
        self.problem = ""

    @property
    def undecided(self) -> list[Reading]:
        return [each for each in (self._earlier, self._aside) if each]

    def add(self, reading: Reading) -> list[Reading]:
        """Returns steps, and the statements that go before them."""
        if not (last := self.last):
            return self._take(reading)
        if self._batch_wordings and reading.wording in self._batch_wordings:
            return []
        now, before = _progress(reading), _progress(last)
        is_comparable = counters.names(now) == counters.names(before)
        is_new_fold = reading.counter(FOLD) != last.counter(FOLD)
        if is_comparable and now > before:
            return self._take(reading)
        if reading.pair and (labels.is_test(reading, last) or labels.is_closing(reading, last)):
            return []
        begins_anew = is_comparable and now and (is_new_fold or now < before)
        if reading.wording != last.wording and not begins_anew:
            return self._set_aside(reading, last)
        if is_new_fold or not (is_comparable and now):
            return self._take(reading)
        if now < before:
            return self._count_back(reading)
        is_logged_again = reading.value == last.value and reading.counters != (("step", 0),)
        if is_logged_again:
            return []
        return self._count_back(reading) if self._earlier else self._take(reading)

    def add_reported(self, reading: Reading) -> list[Reading]:
        """Each report is a step, and its trial may be waiting for the scheduler to see it."""
        if reading.source == REPORT and self.last and _progress(reading) < _progress(self.last):
            restart = stating(reading.source, Statement(Says.RESTART), reading.time)
            return [restart, *self._take(reading)]
        return self._take(reading)

    def _count_back(self, reading: Reading) -> list[Reading]:
        """One value at an earlier step is no step. Two that go on are a new training."""
        first, self._earlier = self._earlier, reading
        if not first or _progress(reading) <= _progress(first):
            return []
        restart = stating(first.source, Statement(Says.RESTART), first.time, first.order)
        self._interleaved.clear()
        self._aside = None
        return [restart, *self._take(first), *self._take(reading)]

    def _set_aside(self, reading: Reading, last: Reading) -> list[Reading]:
        before, self._aside = self._aside, reading
        if FOLD in labels.of(reading, last):
            self._aside = None  # a fold's result
            return []
        if before and before.wording == reading.wording:  # it is the curve now
            self._aside = None
            return self._take(before) + self._take(reading)
        if self._interleaved[reading.wording]:
            return self._choose(reading, last)
        return []

    def _choose(self, reading: Reading, last: Reading) -> list[Reading]:
        """For a second wording that recurs. Lines that count updates give way to it."""
        if _counts_updates(last) and not _counts_updates(reading):
            self._batch_wordings.add(last.wording)
            self._aside = None
            batches = stating(last.source, Statement(Says.BATCHES), reading.time, reading.order)
            return [batches, *self._take(reading)]
        if _counts_updates(reading) and not _counts_updates(last):
            self._batch_wordings.add(reading.wording)
        else:
            self.problem = self.problem or rivals.between_wordings(self._objective, last, reading)
        return []

    def _take(self, reading: Reading) -> list[Reading]:
        if self._aside:
            self._interleaved[self._aside.wording] += 1
        self.last, self._aside, self._earlier = reading, None, None
        if not reading.counters or (fold := reading.counter(FOLD)) in (None, self._fold):
            return [reading]
        self._fold = fold
        self._interleaved.clear()
        begins = Statement(Says.FOLD, reading.line.strip()[:200], fold)
        return [stating(reading.source, begins, reading.time, reading.order), reading]

    def begin_training(self) -> None:
        """A framework has said so, and its count may begin again."""
        self.last = self._earlier = self._aside = None
        self._interleaved.clear()


def _progress(reading: Reading) -> Counters:
    return counters.progress(reading.counters)


def _counts_updates(reading: Reading) -> bool:
    return any(name in counters.UPDATES for name, _ in reading.counters)
