"""Decides which source feeds each scalar, so that none is recorded twice, and numbers the steps."""

from collections.abc import Iterable

from guild_raytune.core.events import (
    Event,
    Scalar,
    Scalars,
    Source,
    SourceChosen,
)

MAX_NAMES = 10_000
_MAX_HELD = 100_000
_PATIENCE = 2  # reports without the objective, after which their source is expected no longer


class MetricRouter:
    """The first source to give a name keeps it.

    A script often prints its objective just before it reports it with more digits. So while a
    better source is expected, what the others give for the objective is held back.
    """

    def __init__(self, objective: str, steps: int, max_steps: int | None) -> None:
        self.steps = steps
        self.overran = False
        self._objective, self._max_steps = objective, max_steps
        self._owners: dict[str, Source] = {}
        self._expected: Source | None = None
        self._held: dict[Source, list[Scalar]] = {}
        self._misses = 0

    @property
    def source(self) -> Source | None:
        return self._owners.get(self._objective)

    @property
    def at_max_steps(self) -> bool:
        return self._max_steps is not None and self.steps >= self._max_steps

    def expect(self, source: Source) -> None:
        self._expected = self._expected or source

    def add(self, source: Source, scalars: Iterable[Scalar]) -> list[Event]:
        known, accepted = self.source, []
        for scalar in scalars:
            if scalar.name == self._objective and not self.source and self._must_wait(source):
                self._held.setdefault(source, []).append(scalar)
            elif self._owns(source, scalar.name):
                accepted += self._count(scalar)
        events: list[Event] = [SourceChosen(source)] if self.source != known else []
        events += [Scalars(accepted)] if accepted else []
        if self._held and not self.source:
            self._misses += source == self._expected and bool(accepted)
            if self._misses >= _PATIENCE or sum(map(len, self._held.values())) > _MAX_HELD:
                events += self.release()
        return events

    def release(self) -> list[Event]:
        """Gives up on the expected source."""
        held, self._held, self._expected = self._held, {}, None
        return [event for source, scalars in held.items() for event in self.add(source, scalars)]

    def _must_wait(self, source: Source) -> bool:
        return not source.is_direct and self._expected not in (None, source)

    def _owns(self, source: Source, name: str) -> bool:
        if len(self._owners) >= MAX_NAMES and name not in self._owners and name != self._objective:
            return False
        return self._owners.setdefault(name, source) == source

    def _count(self, scalar: Scalar) -> list[Scalar]:
        if scalar.name != self._objective:
            return [] if self.overran else [scalar]
        if self.at_max_steps:
            self.overran = True
            return []
        self.steps += 1
        return [
            Scalar(*scalar[:-1], step=self.steps)
        ]  # `_replace` is too slow for a flood of steps
