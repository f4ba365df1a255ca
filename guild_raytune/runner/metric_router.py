"""Decides which source feeds each scalar, so that none is recorded twice, and numbers the steps."""

from collections.abc import Iterable

from guild_raytune.core.events import Event, Rank, Scalar, Scalars, Source, SourceChosen

MAX_NAMES = 10_000
_MAX_HELD = 100_000
_MISSES = 2  # reports without the objective, after which their source is expected no longer
_LOGGER_SECONDS = 2  # a script logs a value to a tracker right after it prints it, or not at all


class MetricRouter:
    """The first source to give the objective keeps it.

    A script often prints its objective just before it reports it with more digits. So while a
    better source is expected, what the others give is held back. Any other name goes to the best
    source that has given it so far.
    """

    def __init__(self, objective: str, steps: int, max_steps: int | None) -> None:
        self.steps = steps
        self.overran = False
        self._objective, self._max_steps = objective, max_steps
        self._owners: dict[str, Source] = {}
        self._expected: Source | None = None
        self._is_settled = False
        self._held: dict[Source, list[Scalar]] = {}
        self._held_since: float | None = None  # when the objective was first held
        self._misses = 0

    @property
    def source(self) -> Source | None:
        return self._owners.get(self._objective)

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
        self._misses += source == self._expected and bool(accepted) and self._held_since is not None
        is_full = sum(map(len, self._held.values())) > _MAX_HELD
        if self._held and (self.source or self._misses >= _MISSES or is_full):
            events += self.release()
        return events

    def release_if_due(self, now: float) -> list[Event]:
        expected, since = self._expected, self._held_since
        is_a_guess = expected and not self._is_settled and expected.rank >= Rank.TRACKER
        return self.release() if is_a_guess and since and now - since > _LOGGER_SECONDS else []

    def release(self) -> list[Event]:
        """Gives up on the expected source."""
        held, self._held, self._expected, self._held_since = self._held, {}, None, None
        best_first = sorted(held, key=lambda source: source.rank)
        return [event for source in best_first for event in self.add(source, held[source])]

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
        if scalar.name != self._objective:
            return [] if self.overran else [scalar]
        if self.at_max_steps:
            self.overran = True
            return []
        self.steps += 1
        return [Scalar(*scalar[:-1], step=self.steps)]  # `_replace` is too slow for many steps
