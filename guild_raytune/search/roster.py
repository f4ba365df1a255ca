"""The configurations that a search is working on, and the trials of each."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from guild_raytune.events import Flags, Halt, Scalar, State
from guild_raytune.record.search import mean_name
from guild_raytune.record.trial import TrialRecord


@dataclass(eq=False)
class Trial:
    configuration: "Configuration"
    member: int
    record: TrialRecord | None = None  # its run is made when it first starts
    is_running: bool = False
    halt: Halt | None = None
    is_finishing: bool = False
    is_pruned: bool = False  # even if this attempt ends otherwise
    was_alone: bool = True  # throughout this attempt
    crowd: int | None = None  # having run out of memory, the most trials that may run at once
    unjudged: dict[int, float] = field(default_factory=dict)  # the objective, by step

    @property
    def flags(self) -> Flags:
        return self.configuration.flags | self.configuration.members[self.member]

    @property
    def state(self) -> State:
        return self.record.state if self.record else State.WAITING

    @property
    def is_waiting(self) -> bool:
        return not self.is_running and not self.state.final


class Configuration:
    """With `average-over` it has a trial for each member, and otherwise one."""

    def __init__(self, position: int, flags: Flags, members: Sequence[Flags]) -> None:
        self.position, self.flags, self.members = position, flags, members
        self.trials = [Trial(self, member) for member in range(len(members))]
        self.step = 0  # the last that the scheduler was given

    @property
    def records(self) -> list[TrialRecord]:
        return [trial.record for trial in self.trials if trial.record]

    @property
    def is_done(self) -> bool:
        return all(trial.state.final for trial in self.trials)

    def note(self, trial: Trial, step: int, value: float) -> None:
        if step > self.step:
            trial.unjudged[step] = value

    def advance(self) -> Iterator[tuple[int, float]]:
        """The steps that every member has now reached, with the mean of each.

        A member that completed in fewer steps than the others counts with its last value.
        """
        while any(self.step + 1 in trial.unjudged for trial in self.trials):
            values = [trial.unjudged.get(self.step + 1, _carried(trial)) for trial in self.trials]
            if None in values:
                return
            self.step += 1
            for trial in self.trials:
                trial.unjudged.pop(self.step, None)
            yield self.step, _mean(values)

    def prune_together(self) -> None:
        """A member may have completed before the others came to the step that was judged."""
        if any(record.state == State.PRUNED for record in self.records):
            for record in self.records:
                if record.state == State.COMPLETED:
                    record.end(State.PRUNED, when=record.data.attempts[-1]["ended"])

    def show_mean(self, value: float | None) -> None:
        """Gives each member the curve of the mean, ending at the `value` that ranks it."""
        records = self.records
        if len(records) < 2 or value is None:
            return
        curves = [list(record.history.objective()) for record in records]
        name, steps = mean_name(records[0].objective.name), max(map(len, curves))
        if any(name in record.history.names() for record in records):
            return
        padded = [itertools.chain(curve, itertools.repeat(curve[-1])) for curve in curves]
        means = [
            Scalar(name, _mean([s.value for s in row]), max(s.time for s in row), step)
            for step, *row in zip(range(1, steps + 1), *padded, strict=False)
        ]
        if not math.isclose(means[-1].value, value):  # under rank-by=best
            means.append(means[-1]._replace(value=value, at=steps + 1))
        for record in records:
            record.history.append(means)


def _carried(trial: Trial) -> float | None:
    return trial.record.data.last if trial.record and trial.state == State.COMPLETED else None


def _mean(values: Sequence[float | None]) -> float:
    return sum(value / len(values) for value in values if value is not None)
