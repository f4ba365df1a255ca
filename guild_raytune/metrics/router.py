"""Decides which source feeds each scalar, so that none is recorded twice, and numbers the steps."""

import math
from collections.abc import Callable, Iterable

from guild_raytune.core.events import Event, Scalars, SourceChosen
from guild_raytune.core.scalars import Rank, Scalar, Source

MAX_NAMES = 10_000
_MAX_HELD = 100_000
_LOGGER_SECONDS = 2  # a script logs a value to a tracker right after it prints it, or not at all


class MetricRouter:
    """The first source to give the objective keeps it.

    A script often prints its objective just before it reports it with more digits. So while a
    better source is expected, what the others give is held back. Any other name goes to the best
    source that has given it so far.
    """

    def __init__(
        self,
        objective: str,
        steps: int,
        max_steps: int | None,
        place: Callable[[Scalar | None], int] | None = None,
    ) -> None:
        """`place` gets the first step, and says how many steps of earlier attempts precede it."""
        self.steps, self._place = steps, place
        self.overran = False
        self._objective, self._max_steps = objective, max_steps
        self._owners: dict[str, Source] = {}
        self._expected: Source | None = None
        self._is_settled = False
        self._held: dict[Source, list[Scalar]] = {}
        self._held_since: float | None = None  # when the objective was first held
        self._given_instead: set[str] = set()  # by the expected source, since then
        self._stepped = math.inf  # the time of the last step
        self._after_last_step: list[Scalar] = []  # at `max-steps`, until it is known whose they are

    @property
    def source(self) -> Source | None:
        return self.owner(self._objective)

    @property
    def at_max_steps(self) -> bool:
        return self._max_steps is not None and self.steps >= self._max_steps

    def expect(self, source: Source, is_settled: bool = False) -> None:
        """A source is settled once other trials have used it. Then better ones wait for it too."""
        is_better = not self._expected or source.rank < self._expected.rank
        if is_better and not self._is_settled:
            self._expected, self._is_settled = source, is_settled

    def may_feed(self, source: Source) -> bool:
        """Whether the objective would now be taken from that source."""
        return self.source == source or not (self.source or self._must_wait(source))

    def add(self, source: Source, scalars: Iterable[Scalar]) -> list[Event]:
        known, accepted = self.source, []
        for scalar in scalars:
            if not self.source and self._must_wait(source):
                self._held.setdefault(source, []).append(scalar)
                if scalar.name == self._objective and self._held_since is None:
                    self._held_since = scalar.time
            elif self._owns(source, scalar.name):
                accepted += self._count(scalar)
        events: list[Event] = [SourceChosen(source)] if self.source != known else []
        events += [Scalars(accepted)] if accepted else []
        has_missed = source == self._expected and self._has_come_round(accepted)
        is_full = sum(map(len, self._held.values())) > _MAX_HELD
        if self._held and (self.source or has_missed or is_full):
            events += self.release()
        return events

    def _has_come_round(self, given: list[Scalar]) -> bool:
        """Whether the expected source repeats a name, and so has finished a step without the
        objective. A script may well log each metric of a step with a call of its own."""
        names = {scalar.name for scalar in given} if self._held_since is not None else set()
        repeats = not names.isdisjoint(self._given_instead)
        self._given_instead |= names
        return repeats

    def begin(self, first: Scalar | None = None) -> None:
        """Settles the number of the first step. A checkpoint cannot wait for that step."""
        if self._place:
            self.steps, self._place = self._place(first), None

    def release_if_due(self, now: float) -> list[Event]:
        expected, since = self._expected, self._held_since
        is_a_guess = expected and not self._is_settled and expected.rank >= Rank.TRACKER
        return self.release() if is_a_guess and since and now - since > _LOGGER_SECONDS else []

    def release(self) -> list[Event]:
        """Gives up on the expected source."""
        held, self._held, self._expected, self._held_since = self._held, {}, None, None
        best_first = sorted(held, key=lambda source: source.rank)
        return [event for source in best_first for event in self.add(source, held[source])]

    def close(self) -> list[Event]:
        """At the end of the attempt."""
        return self.release() + ([Scalars(self._after_last_step)] if self._after_last_step else [])

    def owner(self, name: str) -> Source | None:
        return self._owners.get(name)

    def _must_wait(self, source: Source) -> bool:
        if not self._expected or source == self._expected:
            return False
        # What reports or a framework's callback give counts at once: the trial may wait on it.
        is_worse = source.rank >= self._expected.rank or self._is_settled
        return is_worse and source.rank > Rank.FRAMEWORK

    def _owns(self, source: Source, name: str) -> bool:
        if len(self._owners) >= MAX_NAMES and name not in self._owners and name != self._objective:
            return False
        owner = self._owners.setdefault(name, source)
        if source.rank < owner.rank and name != self._objective:
            owner = self._owners[name] = source
        return owner == source

    def _count(self, scalar: Scalar) -> list[Scalar]:
        """A metric between the last step and a further one belongs to the nearer in time."""
        if self.overran:
            return []
        if scalar.name != self._objective:
            if self.at_max_steps and scalar.time > self._stepped:
                self._after_last_step.append(scalar)
                return []
            return [scalar]
        name, value, time, at, folder, _, counters = scalar
        if not counters and at is not None:
            counters = (at,)
        if self._place:
            self.begin(scalar._replace(counters=counters))
        if self.at_max_steps:
            self.overran, halfway = True, (self._stepped + scalar.time) / 2
            self._after_last_step = [each for each in self._after_last_step if each.time <= halfway]
            return []
        self.steps, self._stepped = self.steps + 1, scalar.time
        return [Scalar(name, value, time, at, folder, self.steps, counters)]  # `_replace` is slow
