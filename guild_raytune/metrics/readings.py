"""What a source gives: one number with its context, and no judgement of what it means."""

import re
from typing import NamedTuple

from guild_raytune.core.scalars import Counters, Source
from guild_raytune.core.statements import Statement
from guild_raytune.metrics.line_parser import Pair
from guild_raytune.metrics.numbers import Number


class Reading(NamedTuple):
    source: Source
    name: str  # for a printed one, with its labels, as in `val/loss`
    value: float
    time: float
    at: int | None = None  # the step number that the script gave it
    counters: Counters = ()  # its own, or those of the heading above it
    folder: str = ""  # of its TensorBoard file
    line: str = ""  # in which it was printed, if it may be a metric by which the search judges
    pair: Pair | None = None  # its place in that line
    heading: str = ""  # an earlier line that tells what was evaluated
    order: int = 0  # among the printed lines, of which many may be read at one time
    statement: Statement | None = None  # if set, `name` is the metric that it speaks of, if any

    @property
    def moment(self) -> tuple[float, int]:
        return self.time, self.order

    @property
    def wording(self) -> str:
        """What its line says before it, less the numbers."""
        return re.sub(r"[\d\W]+", " ", self.pair.before).strip() if self.pair else ""

    @property
    def rounding(self) -> float:
        """By how much a printed value may be off."""
        return self.pair.number.rounding if self.pair and type(self.pair.number) is Number else 0

    def counter(self, name: str) -> float | None:
        return dict(self.counters).get(name)


def stating(source: Source, statement: Statement, time: float, order: int = 0) -> Reading:
    return Reading(source, "", 0, time, order=order, statement=statement)
