"""Chooses which printed series is a metric that the search judges, so that two are never blended.

For the metric `loss`, a line may hold `loss`, `val/loss` or `kl/loss`. The plain one counts if
there is one. Otherwise the only one counts, and several are a problem.
"""

import re

from guild_raytune.metrics.line_parser import SPLITS, Pair
from guild_raytune.metrics.numbers import Number
from guild_raytune.metrics.readings import Reading

_PLAIN_WITHIN_SECONDS = 3  # of the first labelled reading, if a labelled series has come twice
_MOST_HELD = 100_000
_OWN_PATTERN = "or give the operation a pattern in 'output-scalars'"


class PrintedSeries:
    def __init__(self, metric: str, known: str | None = None) -> None:
        """`known` is the series that the search's other trials have used."""
        self.metric, self._known = metric, known
        self.chosen = metric if known == metric else None
        self.problem = ""  # why the metric cannot be read from this output
        self._held: dict[str, list[Reading]] = {}
        self._first_line = ""
        self._last: Reading | None = None

    def add(self, reading: Reading) -> list[Reading]:
        """Returns the readings that are now known to be the metric, under its name."""
        name = reading.name
        if self.chosen in (None, name):
            self._check_number(reading)
        if self.problem or not isinstance(_pair(reading).number, Number):
            return []
        if self._last and _repeats(reading, self._last):
            return []
        if not self.chosen and (name == self.metric or (name == self._known and not self._held)):
            self.chosen = name
        if name == self.chosen:
            return self._take([reading])
        if not self.chosen:
            self._held.setdefault(name, []).append(reading)
            return self.close() if self._has_waited(reading) else []
        if self.chosen != self.metric:
            self._refuse_rivals({self.chosen: self._first_line, name: reading.line})
        return []

    def _has_waited(self, reading: Reading) -> bool:
        count, first = len(self._held[reading.name]), next(iter(self._held.values()))[0]
        is_late = reading.time - first.time >= _PLAIN_WITHIN_SECONDS
        return count > _MOST_HELD or (count > 1 and is_late)

    def close(self) -> list[Reading]:
        """Decides among the labelled series, since no plain one has come."""
        if self.chosen or self.problem or not self._held:
            return []
        (name, readings), *others = self._held.items()
        first = _pair(readings[0])
        for other in (reading for _, found in others for reading in found):
            is_remark = any(_repeats(other, reading) for reading in readings[-50:])
            if not is_remark or _pair(other).section != first.section:
                self._refuse_rivals({each: found[0].line for each, found in self._held.items()})
                return []
        names_a_split = first.qualifier in SPLITS and not first.is_labelled
        if names_a_split and first.qualifier not in self.metric.split("/")[:-1]:
            del readings[1:]
            return []  # `valid loss` is another name, even if it is the only one
        if self._known and self._known.split("/")[0] in SPLITS and self._known != name:
            self._refuse_rivals({self._known: "", name: readings[0].line})
            return []
        self.chosen = name
        return self._take(readings)

    def _take(self, readings: list[Reading]) -> list[Reading]:
        taken, self._first_line = [], self._first_line or readings[0].line
        for reading in readings:
            if not (self._last and _repeats(reading, self._last)):
                self._last = reading
                taken.append(reading._replace(name=self.metric))
        return taken

    def _check_number(self, reading: Reading) -> None:
        pair = _pair(reading)
        if pair.is_contradicted:
            reason, remedy = f"'{self.metric}' stands twice in this line", "names apart"
        elif not isinstance(pair.number, Number):
            reason = f"{self.metric} is '{pair.number}' here, which could mean several numbers"
            remedy = "it as in 1875.25"
        else:
            return
        self.problem = self.problem or (
            f"{reason}. Have the script print {remedy}, {_OWN_PATTERN}.\n    | {reading.line[:300]}"
        )

    def _refuse_rivals(self, rivals: dict[str, str]) -> None:
        """Takes each series with one of its lines."""
        lines = "".join(f"\n    | {line[:300]}" for line in dict.fromkeys(rivals.values()) if line)
        self.problem = (
            f"the objective '{self.metric}' could mean {' or '.join(rivals)}. Name one with "
            f"--minimize or --maximize, {_OWN_PATTERN}.{lines}"
        )


def _pair(reading: Reading) -> Pair:
    assert reading.pair
    return reading.pair


def _repeats(reading: Reading, last: Reading) -> bool:
    """`Saving (loss=0.3)` repeats the line before. A plateau has the same words each time."""
    numbers = (_pair(each).number for each in (reading, last))
    digits = {each.decimals for each in numbers if isinstance(each, Number)} - {None}
    margin = 0.0
    if len(digits) > 1 and (fewest := min(filter(None, digits))) > 1:
        margin = 0.5001 * 10.0**-fewest
    return abs(reading.value - last.value) <= margin and _wording(reading) != _wording(last)


def _wording(reading: Reading) -> str:
    """What its line says before it, less the numbers."""
    return re.sub(r"[\d\W]+", " ", reading.line[: _pair(reading).start]).strip()
