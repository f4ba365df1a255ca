"""Turns a trial's readings into its curve, its statements and its other scalars.

The result depends on the readings alone: on no clock, and not on how they were split into batches.
So a running trial, which feeds a `Curve` as it goes, gets what `of` gives for its recorded log.
"""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from guild_raytune.core import metric_names
from guild_raytune.core.events import SourceChosen
from guild_raytune.core.scalars import OUTPUT, TENSORBOARD, Example, Rank, Scalar, Source
from guild_raytune.core.statements import Says
from guild_raytune.metrics import batches, labels
from guild_raytune.metrics.folder_series import FolderSeries
from guild_raytune.metrics.line_parser import sums_up
from guild_raytune.metrics.printed_series import PrintedSeries
from guild_raytune.metrics.readings import Reading
from guild_raytune.metrics.source_choice import SourceChoice
from guild_raytune.metrics.spellings import Spellings
from guild_raytune.metrics.steps import Placing, Steps
from guild_raytune.metrics.training import Training

_MOST_NOTICES = 10_000


@dataclass(frozen=True)
class Rules:
    objective: str
    further: tuple[str, ...] = ()  # the other metrics by which the search judges
    chosen: SourceChosen | None = None  # where the search's other trials gave the objective
    max_steps: int | None = None
    steps_before: int = 0


class Curve:
    """A reading passes four choices: of its series, its source, its evaluation and its step."""

    def __init__(self, rules: Rules, place: Placing | None = None) -> None:
        self._objective, known = rules.objective, rules.chosen
        example = known.example if known else None
        self._batches = batches.Batches(bool(example and example.is_batch), rules.max_steps)
        self._notices, self._has_other_lines = deque[Reading](maxlen=_MOST_NOTICES), False
        self._printed = [PrintedSeries(rules.objective, example.series if example else None)]
        self._printed += map(PrintedSeries, rules.further)
        self._folders = [FolderSeries(name) for name in (rules.objective, *rules.further)]
        self._spellings = Spellings([rules.objective, *rules.further])
        self._sources = SourceChoice(rules.objective, known.source if known else None)
        self._training = Training(rules.objective, rules.steps_before > 0)
        self.steps = Steps(rules.objective, rules.max_steps, rules.steps_before, place)
        self.chosen: SourceChosen | None = None

    def expect(self, source: Source) -> None:
        """The script uses that source, which may therefore give the objective."""
        self._sources.expect(source)
        self._training.has_framework |= source.rank == Rank.FRAMEWORK

    def add(self, readings: Iterable[Reading]) -> list[Scalar]:
        """Returns the scalars that are now certain."""
        given = []
        for are_statements, group in itertools.groupby(readings, lambda r: bool(r.statement)):
            if are_statements:
                given += [each for reading in group for each in self._state(reading)]
            else:
                named = self._named(self._spellings.add(group))
                given += self._evaluate(self._sources.add(named))
        return self._number(given)

    def before_checkpoint(self) -> list[Scalar]:
        """A checkpoint belongs to a step. So the wait for a better source ends there."""
        if self._sources.source or not self._sources.holds_objective:
            return []
        return self._number(self._evaluate(self._sources.close()))

    def close(self) -> list[Scalar]:
        """Returns the rest, once there are no more readings."""
        waiting = list(self._named(self._spellings.close()))
        held = self._batches.close() if self._has_other_lines else list(self._notices)
        self._notices.clear()
        waiting += [each for reading in held for each in self._printed[0].add(reading)]
        waiting += [reading for series in self._printed for reading in series.close()]
        given = self._evaluate(self._sources.add(waiting) + self._sources.close())
        return self._number(given + self._training.close()) + self.steps.close()

    @property
    def problem(self) -> str:
        """Why a judged metric cannot be read. A source that does not feed it does no harm."""
        owners = self._sources.owners
        problems = [f.problem for f in self._folders if owners.get(f.metric) == TENSORBOARD]
        if self._sources.may_feed(OUTPUT):
            problems += [each.problem for each in self._printed]
        return next(filter(None, [*problems, self._training.problem]), "")

    def _state(self, reading: Reading) -> list[Reading]:
        assert reading.statement
        if reading.name and not metric_names.same(reading.name, self._objective):
            is_result = reading.statement.says == Says.CLOSING
            if not (is_result and sums_up(reading.name, self._objective)):
                return []
            # The script's own name for its result holds whenever it was last set.
            best = reading.statement._replace(says=Says.BEST)
            self._training.state_at_end(reading._replace(statement=best))
            return []
        source = self._sources.source
        is_in_order = source is not None and source.rank <= Rank.TRACKER
        return self._training.state(reading, is_in_order and reading.source != OUTPUT)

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
        if reading.pair.matches(self._objective) or reading.pair.sums_up(self._objective):
            self._training.closings.note(reading)
        for series in self._printed:
            if reading.pair.matches(series.metric):
                for whole in self._whole(reading) if series is self._printed[0] else [reading]:
                    yield from series.add(whole)
                if series.chosen in (None, reading.name) or series.metric == reading.name:
                    is_another_metric = False
        if is_another_metric:
            yield reading

    def _whole(self, reading: Reading) -> list[Reading]:
        """For a printed objective. A notice of a gain counts only if nothing else gives it."""
        if labels.is_notice_of_gain(reading):
            self._notices.append(reading)
            return []
        self._has_other_lines = True
        return self._batches.add(reading)

    def _evaluate(self, readings: list[Reading]) -> list[Reading]:
        given = []
        for reading in readings:
            if reading.name == self._objective:
                given += self._training.add(reading)
            else:
                self._training.note_other(reading)
                given.append(reading)
        return given

    def _number(self, readings: list[Reading]) -> list[Scalar]:
        steps = (r for r in readings if r.name == self._objective and not r.statement)
        if not self.chosen and (first := next(steps, None)):
            series = first.pair.full_name if first.pair else None
            example = Example(first.line, first.value, series, batches.is_batch(first))
            self.chosen = SourceChosen(first.source, example if first.line else None)
        return self.steps.add(readings)


def of(readings: Iterable[Reading], rules: Rules) -> tuple[list[Scalar], str]:
    """A whole trial's scalars, of which those with a `step` are its curve, and any problem."""
    curve = Curve(rules)
    return curve.add(readings) + curve.close(), curve.problem
