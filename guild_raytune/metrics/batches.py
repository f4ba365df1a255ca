"""Keeps the lines of single batches out of the objective's curve."""

import statistics

from guild_raytune.core import metric_names
from guild_raytune.core.metric_names import SPLIT_WORDS, TRAIN
from guild_raytune.core.scalars import RANK
from guild_raytune.metrics import counters, labels
from guild_raytune.metrics.readings import Reading

_MOST_HELD = 100_000


def is_batch(reading: Reading) -> bool:
    """`Epoch 2 step 500` may as well be an evaluation within an epoch, and is not one."""
    is_average = reading.pair is not None and reading.pair.is_average
    return is_average or reading.counter(counters.BATCH) is not None


def _is_of_validation(reading: Reading) -> bool:
    """As in `Test: [3/39] loss`. But `batch 200 val_loss` is an evaluation amid training."""
    assert reading.pair
    named = reading.name if reading.pair.is_average else ""
    start = reading.pair.before.partition("/")[0].lower().partition(counters.BATCH)[0]
    return metric_names.split_of(f"{start} {named}") not in (None, TRAIN)


class Batches:
    """A validation's batches are one reading, unless a line of its own sums them up. Training
    batches count only if the script prints nothing else, which the end of the first epoch shows."""

    def __init__(self, are_steps: bool, max_steps: int | None) -> None:
        """`are_steps` if the search's other trials had nothing but training batches."""
        self._are_steps, self._most = are_steps, max_steps or _MOST_HELD
        self._training: list[Reading] = []
        self._validation: list[Reading] = []
        self._evaluations = 0  # that came after some batches
        self._last_batch: float | None = None  # of a validation that no line sums up

    def add(self, reading: Reading) -> list[Reading]:
        if not is_batch(reading):
            return self._add_whole(reading)
        if _is_of_validation(reading):
            return self._add_validation(reading)
        taken = self._end_validation()
        if self._are_steps and not self._evaluations:
            return [*taken, reading]
        self._training.append(reading)
        is_meter = reading.pair is not None and reading.pair.is_average
        is_full = len(self._training) > (_MOST_HELD if is_meter else self._most)
        if self._evaluations:
            del self._training[:-_MOST_HELD]
        elif is_full or self._spans_epochs():
            self._are_steps = True
            taken, self._training = taken + self._training, []
        return taken

    def _spans_epochs(self) -> bool:
        first, last = self._training[0], self._training[-1]
        return first.counter(counters.EPOCH) != last.counter(counters.EPOCH)

    def _add_whole(self, reading: Reading) -> list[Reading]:
        assert reading.pair
        if not (self._training or self._validation):
            return [reading]
        if labels.is_closing(reading) and not counters.progress(reading.counters):
            return [*self.close(), reading]
        if metric_names.split_of(reading.name) == TRAIN:
            self._training = []
            return [*self._end_validation(), reading]
        if reading.pair.qualifier not in ("", *SPLIT_WORDS, *labels.AVERAGES):
            return [reading]  # it is another series
        self._evaluations += 1
        self._training, self._validation = [], []
        return [reading]

    def _add_validation(self, reading: Reading) -> list[Reading]:
        taken = []
        if self._validation and not _goes_on(self._validation[-1], reading):
            taken = self._end_validation()
        self._validation.append(reading)
        if self._last_batch is not None and _position(reading) == self._last_batch:
            taken += self._end_validation()
        return taken

    def _end_validation(self) -> list[Reading]:
        batches, self._validation = self._validation, []
        if not batches:
            return []
        last, self._training = batches[-1], []
        self._evaluations, self._last_batch = self._evaluations + 1, _position(last)
        assert last.pair
        value = last.value if last.pair.is_average else statistics.fmean(b.value for b in batches)
        outer = tuple(each for each in last.counters if each[0] not in counters.UPDATES)
        whole = last.pair._replace(is_average=False)
        return [last._replace(value=value, counters=outer, pair=whole, heading=batches[0].heading)]

    def close(self) -> list[Reading]:
        """A single other line amid epochs of batches was no evaluation."""
        taken = self._end_validation()
        held, is_stray = self._training, self._evaluations == 1
        if held and (not self._evaluations or (is_stray and self._spans_epochs())):
            taken += held
        self._training = []
        return taken


def _position(reading: Reading) -> float:
    return counters.progress(reading.counters)[-1][1]


def _goes_on(last: Reading, reading: Reading) -> bool:
    is_same_epoch = last.counter(counters.EPOCH) == reading.counter(counters.EPOCH)
    is_further = _position(reading) > _position(last)
    is_other_rank = last.counter(RANK) != reading.counter(RANK)
    return last.name == reading.name and is_same_epoch and (is_further or is_other_rank)
