"""Turns a trial's readings into its curve and its other scalars.

The result depends on the readings alone: on no clock, and not on how they were split into batches.
So a running trial, which feeds a `Curve` as it goes, gets what `of` gives for its recorded log.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from guild_raytune.core.events import SourceChosen
from guild_raytune.core.scalars import OUTPUT, TENSORBOARD, Example, Scalar
from guild_raytune.metrics.folder_series import FolderSeries
from guild_raytune.metrics.printed_series import PrintedSeries
from guild_raytune.metrics.readings import Announcement, Reading
from guild_raytune.metrics.source_choice import SourceChoice
from guild_raytune.metrics.steps import Placing, Steps


@dataclass(frozen=True)
class Rules:
    objective: str
    further: tuple[str, ...] = ()  # the other metrics by which the search judges
    chosen: SourceChosen | None = None  # where the search's other trials gave the objective
    max_steps: int | None = None
    steps_before: int = 0


class Curve:
    """Each reading passes three choices: of its series, of its source, and of its step."""

    def __init__(self, rules: Rules, place: Placing | None = None) -> None:
        self._objective, known = rules.objective, rules.chosen
        series = known.example.series if known and known.example else None
        self._printed = [PrintedSeries(rules.objective, series), *map(PrintedSeries, rules.further)]
        self._folders = [FolderSeries(name) for name in (rules.objective, *rules.further)]
        self._sources = SourceChoice(rules.objective, known.source if known else None)
        self.steps = Steps(rules.objective, rules.max_steps, rules.steps_before, place)
        self.chosen: SourceChosen | None = None

    def expect(self, announcement: Announcement) -> None:
        self._sources.expect(announcement.source)

    def add(self, readings: Iterable[Reading]) -> list[Scalar]:
        """Returns the scalars that are now certain."""
        return self._number(self._sources.add(self._named(readings)))

    def close(self) -> list[Scalar]:
        """Returns the rest, once there are no more readings."""
        waiting = [reading for series in self._printed for reading in series.close()]
        return self._number(self._sources.add(waiting) + self._sources.close()) + self.steps.close()

    @property
    def problem(self) -> str:
        """Why a judged metric cannot be read. A source that does not feed it does no harm."""
        owners = self._sources.owners
        problems = [
            each.problem for each in self._folders if owners.get(each.metric) == TENSORBOARD
        ]
        if self._sources.may_feed(OUTPUT):
            problems += [each.problem for each in self._printed]
        return next(filter(None, problems), "")

    def _named(self, readings: Iterable[Reading]) -> Iterator[Reading]:
        """Those that are a judged metric take its name."""
        for reading in readings:
            if reading.pair:
                yield from self._named_printed(reading)
            elif reading.folder and (tagged := [f for f in self._folders if f.tag == reading.name]):
                for series in tagged:
                    if series.takes(reading.folder):
                        yield reading._replace(name=series.metric)
            else:
                yield reading

    def _named_printed(self, reading: Reading) -> Iterator[Reading]:
        assert reading.pair
        is_another_metric = reading.pair.is_metric
        for series in self._printed:
            if reading.pair.matches(series.metric):
                yield from series.add(reading)
                if series.chosen in (None, reading.name) or series.metric == reading.name:
                    is_another_metric = False
        if is_another_metric:
            yield reading

    def _number(self, readings: list[Reading]) -> list[Scalar]:
        if not self.chosen and self._sources.source:
            first = next(each for each in readings if each.name == self._objective)
            series = first.pair.full_name if first.pair else None
            example = Example(first.line, first.value, series) if first.line else None
            self.chosen = SourceChosen(first.source, example)
        return self.steps.add(readings)


def of(given: Iterable[Reading | Announcement], rules: Rules) -> tuple[list[Scalar], str]:
    """A whole trial's scalars, of which those with a `step` are its curve, and any problem."""
    curve, scalars = Curve(rules), []
    for _, items in itertools.groupby(given, type):
        readings = []
        for item in items:
            if isinstance(item, Announcement):
                curve.expect(item)
            else:
                readings.append(item)
        scalars += curve.add(readings)
    return scalars + curve.close(), curve.problem
