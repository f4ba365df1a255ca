"""Turns what the meter finds into scalars: at the end, at each checkpoint, and where a search
judges by them, at each step."""

import time
from typing import Any

from guild_raytune.core import measurements
from guild_raytune.core.events import MEASURED, Event, Scalar, Scalars
from guild_raytune.runner.job import Job
from guild_raytune.runner.meter import Meter
from guild_raytune.runner.metric_router import MetricRouter


class Measurements:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._meter: Meter | None = None
        self._is_judged = not set(job.further).isdisjoint(measurements.NAMES)

    def start(self, supervisor: dict[str, Any]) -> None:
        self._meter = Meter(self._job, **supervisor)

    def forget_earlier(self) -> None:
        """For an attempt that repeats all the work of the earlier ones."""
        self._job.measured.clear()

    def sample_if_due(self, now: float) -> None:
        if self._meter and now >= self._meter.next_sample:
            self._meter.sample()

    def finish(self, used: list[float] | None) -> None:
        if self._meter and used:
            self._meter.finish(*used)

    def _scalars(self, when: float) -> list[Scalar]:
        values = self._meter.values if self._meter else {}
        return [Scalar(name, value, when) for name, value in values.items()]

    def at(self, when: float) -> list[Event]:
        others = [each for each in self._scalars(when) if each.name != self._job.context.objective]
        return [Scalars(others)] if others else []

    def added_to(self, event: Scalars) -> Scalars:
        step = (
            next((each for each in event.scalars if each.step), None) if self._is_judged else None
        )
        judged = (
            [s for s in self._scalars(step.time) if s.name in self._job.further] if step else []
        )
        return Scalars([*judged, *event.scalars]) if judged else event

    def last(self, router: MetricRouter) -> list[Event]:
        """If the objective is a measurement, this is the trial's one step."""
        now, self._is_judged = time.time(), False
        objective = [
            each for each in self._scalars(now) if each.name == self._job.context.objective
        ]
        return self.at(now) + router.add(MEASURED, objective)
