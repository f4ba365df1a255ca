"""Chooses which source feeds each metric, so that none is recorded twice."""

import itertools
from collections.abc import Iterable

from guild_raytune.core.scalars import Rank, Source
from guild_raytune.metrics.readings import Reading

_MOST_NAMES, _MOST_HELD = 10_000, 100_000
_LOGGER_SECONDS = 2  # a script logs a value to a tracker right after it prints it, or not at all


class SourceChoice:
    """The first source to give the objective keeps it.

    A script often prints its objective just before it reports it with more digits. So while a
    better source is expected, the readings of the others wait. Any other name goes to the best
    source that has given it so far.
    """

    def __init__(self, objective: str, settled: Source | None) -> None:
        """`settled` is the source of the search's other trials, for which better ones wait too."""
        self._objective, self._expected, self._is_settled = objective, settled, settled is not None
        self.owners: dict[str, Source] = {}
        self._held: list[Reading] = []
        self._first_held: Reading | None = None  # of the objective
        self._given_instead: set[str] = set()  # by the expected source, since that reading

    @property
    def source(self) -> Source | None:
        return self.owners.get(self._objective)

    @property
    def holds_objective(self) -> bool:
        return self._first_held is not None

    def expect(self, source: Source) -> None:
        if not self._is_settled and (not self._expected or source.rank < self._expected.rank):
            self._expected = source

    def may_feed(self, source: Source) -> bool:
        """Whether the objective would now be taken from that source."""
        return self.source == source or not (self.source or self._must_wait(source))

    def add(self, readings: Iterable[Reading]) -> list[Reading]:
        """Returns those that count, with any that need wait no longer."""
        if self.source:
            return list(filter(self._counts, readings))
        together = itertools.groupby(readings, lambda each: (each.source, each.time))
        return [each for (source, _), group in together for each in self._add(source, list(group))]

    def _add(self, source: Source, readings: list[Reading]) -> list[Reading]:
        if not self.source and self._must_wait(source):
            self._held += readings
            own = [each for each in readings if each.name == self._objective]
            self._first_held = self._first_held or next(iter(own), None)
            is_over = len(self._held) > _MOST_HELD or any(map(self._is_too_late, own))
            return self.close() if is_over else []
        taken = list(filter(self._counts, readings))
        if self._held and (self.source or self._has_skipped_the_objective(source, taken)):
            taken += self.close()
        return taken

    def _is_too_late(self, reading: Reading) -> bool:
        """Whether a tracker, which was only likely to get the objective, has let its time pass."""
        assert self._expected and self._first_held
        is_a_guess = not self._is_settled and self._expected.rank >= Rank.TRACKER
        return is_a_guess and reading.time - self._first_held.time > _LOGGER_SECONDS

    def _has_skipped_the_objective(self, source: Source, given: list[Reading]) -> bool:
        """Whether the expected source repeats a name, and so has finished a step without the
        objective. A script may well log each metric of a step with a call of its own."""
        if source != self._expected or not self._first_held:
            return False
        names = {reading.name for reading in given}
        repeats_a_name = not names.isdisjoint(self._given_instead)
        self._given_instead |= names
        return repeats_a_name

    def close(self) -> list[Reading]:
        """Gives up on the expected source."""
        held, self._held, self._expected, self._first_held = self._held, [], None, None
        return list(filter(self._counts, sorted(held, key=lambda each: each.source.rank)))

    def _must_wait(self, source: Source) -> bool:
        if not self._expected or source == self._expected:
            return False
        # What reports or a framework's callback give counts at once: the trial may wait on it.
        is_worse = source.rank >= self._expected.rank or self._is_settled
        return is_worse and source.rank > Rank.FRAMEWORK

    def _counts(self, reading: Reading) -> bool:
        source, name = reading.source, reading.name
        if len(self.owners) >= _MOST_NAMES and name not in self.owners and name != self._objective:
            return False
        owner = self.owners.setdefault(name, source)
        if source.rank < owner.rank and name != self._objective:
            owner = self.owners[name] = source
        return owner == source
