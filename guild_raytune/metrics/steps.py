"""Numbers the steps of an attempt, and drops what comes after `max-steps`."""

import math
from collections.abc import Callable, Iterable

from guild_raytune.core.scalars import Counters, Scalar
from guild_raytune.metrics.readings import Reading

Placing = Callable[[Reading | None], int]  # how many earlier steps precede that first one


class Steps:
    def __init__(self, objective: str, most: int | None, count: int, place: Placing | None) -> None:
        self._objective, self._most, self._place = objective, most or math.inf, place
        self.count = count
        self.overran = False
        self._stepped = math.inf  # the time of the last step
        self._after_last: list[Scalar] = []  # at `max-steps`, until it is known whose they are

    @property
    def is_at_limit(self) -> bool:
        return self.count >= self._most

    def begin(self, first: Reading | None = None) -> None:
        """Settles the number of the first step. A checkpoint cannot wait for that step."""
        if self._place:
            self.count, self._place = self._place(first), None

    def add(self, readings: Iterable[Reading]) -> list[Scalar]:
        scalars: list[Scalar] = []
        for reading in readings:
            if self.overran:
                break
            name, value, time, at = reading[1:5]
            if reading.statement:
                scalars.append(Scalar.stating(reading.statement, time))
            elif name != self._objective:
                is_after = self.count >= self._most and time > self._stepped
                kept = self._after_last if is_after else scalars
                kept.append(Scalar(name, value, time, at, reading.folder))
            elif self._take_step(reading):
                step = self.count, counters(reading)
                scalars.append(Scalar(name, value, time, at, reading.folder, *step))
        return scalars

    def _take_step(self, reading: Reading) -> bool:
        """A metric between the last step and a further one belongs to the nearer in time."""
        self.begin(reading)
        if self.is_at_limit:
            self.overran, halfway = True, (self._stepped + reading.time) / 2
            self._after_last = [each for each in self._after_last if each.time <= halfway]
            return False
        self.count, self._stepped = self.count + 1, reading.time
        return True

    def close(self) -> list[Scalar]:
        scalars, self._after_last = self._after_last, []
        return scalars


def counters(reading: Reading) -> Counters:
    if reading.counters or reading.at is None:
        return reading.counters
    return (("step", reading.at),)
