"""Lets `val/loss` stand for the judged metric `val_loss`, where a script logs only that."""

from collections.abc import Iterable, Iterator, Sequence

from guild_raytune.core import metric_names
from guild_raytune.core.scalars import Rank
from guild_raytune.metrics.readings import Reading


class Spellings:
    """For logged readings. Printed ones have labels, by which `PrintedSeries` does the same."""

    def __init__(self, judged: Sequence[str]) -> None:
        self._unseen = {name for name in judged if len(metric_names.words(name)) > 1}
        self._held: dict[str, Reading] = {}  # the first, since the exact name may yet be logged
        self._taken: dict[str, str] = {}  # each spelling, and the metric that it stands for

    def add(self, readings: Iterable[Reading]) -> Iterator[Reading]:
        """A reading in another spelling is given under both names."""
        if not (self._unseen or self._taken):
            yield from readings
            return
        readings = list(readings)
        self._unseen -= {each.name for each in readings if not each.pair}
        for reading in readings:
            yield reading
            if not reading.pair and reading.name not in self._taken:
                yield from self._consider(reading)
            if not reading.pair and (metric := self._taken.get(reading.name)):
                yield reading._replace(name=metric)

    def _consider(self, reading: Reading) -> Iterator[Reading]:
        """A framework gives all its metrics together, so its first report shows what there is."""
        for metric in [m for m in self._unseen if metric_names.same(m, reading.name)]:
            first = self._held.setdefault(metric, reading)
            has_come_twice = first is not reading and first.name == reading.name
            if has_come_twice or reading.source.rank <= Rank.FRAMEWORK:
                self._unseen.remove(metric)
                self._taken[reading.name] = metric
            if has_come_twice:
                yield first._replace(name=metric)

    def close(self) -> list[Reading]:
        held, self._held = self._held, {}
        return [first._replace(name=m) for m, first in held.items() if m in self._unseen]
