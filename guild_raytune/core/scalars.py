"""The numbers that are recorded of a trial, and where they come from."""

import enum
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from guild_raytune.core.objective import Objective
from guild_raytune.core.statements import Says, Statement

Counters = tuple[tuple[str, float], ...]  # the script's own, as in (("epoch", 3), ("batch", 40))
FOLD, RANK = "fold", "rank"
TOTAL = "of"  # a last counter, which is the length by the first, as in `epoch 3/10`


class Rank(enum.IntEnum):
    """Of several sources that give the same name, the one that comes first here is preferred."""

    REPORT = enum.auto()
    FRAMEWORK = enum.auto()
    TRACKER = enum.auto()
    FILES = enum.auto()
    OUTPUT = enum.auto()


class Source(NamedTuple):
    """Where a scalar was read. Each integration defines its own."""

    name: str  # as trial.json stores it
    description: str
    rank: Rank


REPORT = Source("report", "guild_raytune.report", Rank.REPORT)
TENSORBOARD = Source("tensorboard", "TensorBoard files", Rank.FILES)
MEASURED = Source("measured", "the measurements", Rank.REPORT)
OUTPUT = Source("output", "the output", Rank.OUTPUT)


class Example(NamedTuple):
    """A printed line that gave the objective."""

    line: str
    value: float
    series: str | None = None  # its full name there, such as `val/loss`
    is_batch: bool = False  # the script prints the objective for training batches alone


class Scalar(NamedTuple):
    name: str
    value: float
    time: float
    at: int | None = None  # the script's own step number, if it gave one
    folder: str = ""  # set if it stands in one of the run's own TensorBoard files already
    step: int = 0  # for a report of the objective, its number from 1
    counters: Counters = ()  # of such a step
    statement: Statement | None = None  # if set, it is no number of any metric

    @classmethod
    def stating(cls, statement: Statement, time: float) -> "Scalar":
        """Statements travel among the scalars, so that they keep their place between the steps."""
        return cls("", 0, time, statement=statement)


@dataclass(frozen=True)
class Progress:
    """How many steps a trial has reported, and its last and best finite value of the objective."""

    steps: int = 0
    last: float | None = None
    best: float | None = None
    best_step: int = 0
    kept_step: int = 0  # whose model the script has last said that it keeps

    def after(self, scalars: Iterable[Scalar], objective: Objective) -> "Progress":
        steps, last, best = self.steps, self.last, self.best
        best_step, kept_step = self.best_step, self.kept_step
        for scalar in scalars:
            if scalar.step:
                steps, last = scalar.step, scalar.value
                is_better = best is None or objective.loss(last) < objective.loss(best)
                if is_better and math.isfinite(last):
                    best, best_step = last, steps
            elif scalar.statement and scalar.statement.says in (Says.KEPT, Says.SAVED):
                kept_step = steps
            elif scalar.statement and scalar.statement.says == Says.BATCHES:
                best = None
        return Progress(steps, last, best, best_step, kept_step)
