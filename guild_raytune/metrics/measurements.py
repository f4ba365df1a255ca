"""What the meter finds, as scalars: at the end, at each checkpoint, and where a search judges by
them, at each step."""

from collections.abc import Collection, Mapping
from typing import Any

from guild_raytune.core import measurements
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.scalars import MEASURED, Scalar
from guild_raytune.metrics.meter import Meter
from guild_raytune.metrics.readings import Reading


class Measurements:
    def __init__(self, objective: str, further: Collection[str], earlier: Mapping[str, float]):
        self._objective, self.earlier = objective, earlier
        self._judged = set(further).intersection(measurements.NAMES)
        self._meter: Meter | None = None

    def start(self, allocation: Allocation, supervisor: dict[str, Any]) -> None:
        self._meter = Meter(allocation, **supervisor)

    def sample_if_due(self, now: float) -> None:
        if self._meter and now >= self._meter.next_sample:
            self._meter.sample()

    def finish(self, used: list[float] | None) -> None:
        if self._meter and used:
            self._meter.finish(*used)

    @property
    def _values(self) -> dict[str, float]:
        return self._meter.values(self.earlier) if self._meter else {}

    def at(self, when: float) -> list[Scalar]:
        return [Scalar(n, value, when) for n, value in self._values.items() if n != self._objective]

    def for_steps(self, scalars: list[Scalar]) -> list[Scalar]:
        """The judged ones, if there is a step among those scalars."""
        if not self._judged or not (step := next((each for each in scalars if each.step), None)):
            return []
        return [each for each in self.at(step.time) if each.name in self._judged]

    def objective(self, when: float) -> list[Reading]:
        """If the objective is a measurement, this is the trial's one step."""
        value = self._values.get(self._objective)
        return [] if value is None else [Reading(MEASURED, self._objective, value, when)]
