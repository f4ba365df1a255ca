"""Where several ranks print the same step, it counts once, by their mean."""

import math
import statistics
from collections import Counter

from guild_raytune.core.scalars import RANK, Counters
from guild_raytune.metrics import counters
from guild_raytune.metrics.readings import Reading

_Key = tuple[Counters, str, int]
_LAG_SECONDS = 3  # a rank that is silent for so long, and for a whole step, does not print


class Ranks:
    def __init__(self) -> None:
        self._count: float = 1  # of the ranks that print
        self._printing: set[float | None] = set()  # once some have been found silent
        self._steps: dict[_Key, list[Reading]] = {}
        self._given = Counter[tuple[float, Counters, str]]()

    def expect(self, count: float) -> None:
        if not self._printing:
            self._count = count

    def add(self, reading: Reading) -> list[Reading]:
        rank = reading.counter(RANK)
        if self._printing and rank not in self._printing:
            return []
        if rank is not None and self._count == 1:
            self.expect(math.inf)
        if self._count == 1:
            return [reading]
        step = self._steps.setdefault(self._key(reading, rank), [])
        step.append(reading)
        first = next(iter(self._steps.values()))
        if step is not first and reading.time - first[-1].time > _LAG_SECONDS:
            self._count, self._printing = len(first), {r.counter(RANK) for r in first}
        return self._take(self._count)

    def _key(self, reading: Reading, rank: float | None) -> _Key:
        """With neither a rank nor a counter, only equal values are known to be of one step."""
        shared = tuple(each for each in reading.counters if each[0] != RANK)
        if rank is None:
            return shared, reading.wording if counters.progress(shared) else repr(reading.value), 0
        self._given[rank, shared, reading.wording] += 1
        return shared, reading.wording, self._given[rank, shared, reading.wording]

    def _take(self, least: float) -> list[Reading]:
        taken = []
        while self._steps and len(self._steps[key := next(iter(self._steps))]) >= least:
            ranks = self._steps.pop(key)
            value = statistics.fmean(each.value for each in ranks)
            if all(each.value == ranks[0].value for each in ranks):
                value = ranks[0].value
            line = ranks[0].line if value == ranks[0].value else " and ".join(r.line for r in ranks)
            taken.append(ranks[-1]._replace(value=value, counters=key[0], line=line))
        return taken

    def close(self) -> list[Reading]:
        return self._take(1)
