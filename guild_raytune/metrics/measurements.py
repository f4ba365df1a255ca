"""Turns what the meter finds into scalars: at the end, at each checkpoint, and where a search
judges by them, at each step."""

import time
from collections.abc import Collection, Mapping
from typing import Any

from guild_raytune.core import measurements
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.events import Event, Scalars
from guild_raytune.core.scalars import MEASURED, Scalar
from guild_raytune.metrics.meter import Meter
from guild_raytune.metrics.router import MetricRouter


class Measurements:
    def __init__(self, objective: str, further: Collection[str], earlier: Mapping[str, float]):
        self._objective, self._further, self.earlier = objective, further, earlier
        self._meter: Meter | None = None
        self._is_judged = not set(further).isdisjoint(measurements.NAMES)

    def start(self, allocation: Allocation, supervisor: dict[str, Any]) -> None:
        self._meter = Meter(allocation, **supervisor)

    def sample_if_due(self, now: float) -> None:
        if self._meter and now >= self._meter.next_sample:
            self._meter.sample()

    def finish(self, used: list[float] | None) -> None:
        if self._meter and used:
            self._meter.finish(*used)

    def _scalars(self, when: float) -> list[Scalar]:
        values = self._meter.values(self.earlier) if self._meter else {}
        return [Scalar(name, value, when) for name, value in values.items()]

    def at(self, when: float) -> list[Event]:
        others = [each for each in self._scalars(when) if each.name != self._objective]
        return [Scalars(others)] if others else []

    def added_to(self, event: Scalars) -> Scalars:
        step = (
            next((each for each in event.scalars if each.step), None) if self._is_judged else None
        )
        judged = [s for s in self._scalars(step.time) if s.name in self._further] if step else []
        return Scalars([*judged, *event.scalars]) if judged else event

    def last(self, router: MetricRouter) -> list[Event]:
        """If the objective is a measurement, this is the trial's one step."""
        now, self._is_judged = time.time(), False
        objective = [each for each in self._scalars(now) if each.name == self._objective]
        return self.at(now) + router.add(MEASURED, objective)
