"""Chooses which printed series is the objective, so that two are never blended.

With the objective `loss`, a line may hold `loss`, `val/loss` or `kl/loss`. The plain one counts if
there is one. Otherwise the only one counts, and several are an error.
"""

import re
from dataclasses import dataclass

from guild_raytune.core.scalars import Scalar
from guild_raytune.metrics.sources.line_parser import SPLITS, Pair
from guild_raytune.metrics.sources.numbers import Number

_SUMMARIES = ("best", "min", "max", "batch", "running")  # `best loss` is never the objective
_WAIT_SECONDS = 3  # for the plain series, once another has been seen twice
_MOST_HELD = 100_000


@dataclass(frozen=True)
class Reading:
    """One place in a line that could be the objective."""

    pair: Pair
    number: Number
    line: str
    scalar: Scalar  # under the objective's name

    @property
    def wording(self) -> str:
        """What its line says before it, less the numbers."""
        return re.sub(r"[\d\W]+", " ", self.line[: self.pair.start]).strip()

    def repeats(self, last: "Reading") -> bool:
        """`Saving (loss=0.3)` repeats the line before. A plateau has the same words each time."""
        digits = [n for n in (self.number.decimals, last.number.decimals) if n is not None]
        margin = 0.5001 * 10.0 ** -min(digits) if len(set(digits)) > 1 and min(digits) > 1 else 0
        return abs(self.number.value - last.number.value) <= margin and self.wording != last.wording


class Series:
    def __init__(self, objective: str, known: str | None) -> None:
        """`known` is the series that the search's other trials have used, and need not wait."""
        self._objective = objective
        *self._prefix, self._leaf = objective.split("/")
        self._known, self.chosen = known, objective if known == objective else None
        self.first: Reading | None = None
        self.rivals: dict[str, str] = {}  # set if there is no choosing: each series with a line
        self._held: dict[str, list[Reading]] = {}
        self._last: Reading | None = None
        self._since = 0.0

    def could_be(self, pair: Pair) -> bool:
        if pair.name == self._objective:
            return pair.qualifier not in _SUMMARIES
        is_within = pair.name == self._leaf and set(self._prefix) <= set(pair.prefix)
        return is_within and (pair.qualifier in self._prefix or pair.qualifier not in _SUMMARIES)

    def add(self, reading: Reading) -> list[Scalar]:
        """Returns the steps that are now certain."""
        name = reading.pair.full_name
        if self.rivals or (self._last and reading.repeats(self._last)):
            return []
        if not self.chosen and (
            name == self._objective or (name == self._known and not self._held)
        ):
            self.chosen = name
        if name == self.chosen:
            return self._take([reading])
        if self.chosen is None:
            self._since = self._since if self._held else reading.scalar.time
            self._held.setdefault(name, []).append(reading)
            return self.decide() if len(self._held[name]) > _MOST_HELD else []
        if self.chosen != self._objective:
            self.rivals = {self.chosen: self.first.line if self.first else "", name: reading.line}
        return []

    def is_due(self, now: float) -> bool:
        if self.chosen or now - self._since < _WAIT_SECONDS:
            return False
        return any(len(readings) > 1 for readings in self._held.values())

    def decide(self) -> list[Scalar]:
        """Stops waiting for the plain series."""
        if self.chosen or self.rivals or not self._held:
            return []
        (name, readings), *others = self._held.items()
        remarks = [r for _, found in others for r in found if any(map(r.repeats, readings[-50:]))]
        is_symmetric = any(r.pair.section != readings[0].pair.section for r in remarks)
        if is_symmetric or len(remarks) < sum(len(found) for _, found in others):
            self.rivals = {each: found[0].line for each, found in self._held.items()}
            return []
        qualifier = readings[0].pair.qualifier
        if (
            qualifier in SPLITS
            and qualifier not in self._prefix
            and not readings[0].pair.is_labelled
        ):
            del readings[1:]
            return []  # `valid loss` is another name, even if it is the only one
        if self._known and self._known.split("/")[0] in SPLITS and self._known != name:
            self.rivals = {self._known: "", name: readings[0].line}
            return []
        self.chosen = name
        return self._take(readings)

    def _take(self, readings: list[Reading]) -> list[Scalar]:
        steps, self.first = [], self.first or readings[0]
        for reading in readings:
            if not (self._last and reading.repeats(self._last)):
                self._last = reading
                steps.append(reading.scalar)
        return steps
