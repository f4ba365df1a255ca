"""Chooses which printed series is a metric that the search judges, so that two are never blended.

For the metric `loss`, a line may hold `loss`, `val/loss` or `kl/loss`. The plain one counts if
there is one. Otherwise the only one counts, and several are a problem. A closing line or a test
is no rival to a validation.
"""

from guild_raytune.core import metric_names
from guild_raytune.core.metric_names import SPLIT_WORDS, TEST, TRAIN, split_of, words
from guild_raytune.metrics import counters, labels, rivals
from guild_raytune.metrics.line_parser import Pair
from guild_raytune.metrics.numbers import Number
from guild_raytune.metrics.readings import Reading

_PLAIN_WITHIN_SECONDS = 3  # of the first labelled reading, if a labelled series has come twice
_MOST_HELD = 100_000


class PrintedSeries:
    def __init__(self, metric: str, known: str | None = None) -> None:
        """`known` is the series that the search's other trials have used."""
        self.metric, self._known = metric, known
        self.chosen = metric if known == metric else None
        self.problem = ""  # why the metric cannot be read from this output
        self._held: dict[str, list[Reading]] = {}
        self._first: Reading | None = None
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
            if self._is_closing_line(reading):
                return self.close()
            self.chosen = name
        if name == self.chosen:
            return self._take([reading])
        if not self.chosen:
            self._held.setdefault(name, []).append(reading)
            return self.close() if self._has_waited(reading) else []
        if self._first and self.chosen != self.metric and self._is_rival(reading, self._first):
            self._refuse_rivals({self.chosen: self._first.line, name: reading.line})
        return []

    def _is_closing_line(self, reading: Reading) -> bool:
        """A plain line that ends a labelled curve, as `Final loss` may."""
        curve = max(self._held.values(), key=len, default=[])
        return len(curve) > 1 and not self._is_rival(reading, curve[0])

    def _has_waited(self, reading: Reading) -> bool:
        count, first = len(self._held[reading.name]), next(iter(self._held.values()))[0]
        is_late = reading.time - first.time >= _PLAIN_WITHIN_SECONDS
        return count > _MOST_HELD or (count > 1 and is_late)

    def _is_rival(self, other: Reading, first: Reading) -> bool:
        if self._is_spelt_so(first.name) and not self._is_spelt_so(other.name):
            return False
        if split_of(first.name) == TRAIN:
            return True
        is_test = split_of(other.name) == TEST and split_of(first.name) != TEST
        return not (is_test or labels.is_closing(other, first))

    def _is_spelt_so(self, name: str) -> bool:
        """Whether it is the metric in another spelling, as `val/loss` is `val_loss`."""
        return metric_names.same(name, self.metric)

    def close(self) -> list[Reading]:
        """Decides among the labelled series, since no plain one has come."""
        if self.chosen or self.problem or not self._held:
            return []
        name = next(filter(self._is_spelt_so, self._held), next(iter(self._held)))
        readings = self._held[name]
        first = _pair(readings[0])
        for other in (r for each, found in self._held.items() if each != name for r in found):
            is_remark = any(_repeats(other, reading) for reading in readings[-50:])
            is_remark &= _pair(other).section == first.section
            if not is_remark and self._is_rival(other, readings[0]):
                self._refuse_rivals({each: found[0].line for each, found in self._held.items()})
                return []
        names_a_split = first.qualifier in SPLIT_WORDS and not first.is_labelled
        if names_a_split and words(first.qualifier)[0] not in words(self.metric):
            del readings[1:]
            return []  # `valid loss` is another name, even if it is the only one
        if self._known and split_of(self._known) and split_of(self._known) != split_of(name):
            self._refuse_rivals({self._known: "", name: readings[0].line})
            return []
        self.chosen = name
        return self._take(readings)

    def _take(self, readings: list[Reading]) -> list[Reading]:
        taken, self._first = [], self._first or readings[0]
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
            f"{reason}. Have the script print {remedy}, or {rivals.OWN_PATTERN}.\n"
            f"    | {reading.line[:300]}"
        )

    def _refuse_rivals(self, lines: dict[str, str]) -> None:
        """Takes each series with one of its lines."""
        self.problem = rivals.message(self.metric, list(lines), list(lines.values()))


def _pair(reading: Reading) -> Pair:
    assert reading.pair
    return reading.pair


def _repeats(reading: Reading, last: Reading) -> bool:
    """`Saving (loss=0.3)` repeats the line before. A plateau has the same words each time."""
    margin = max(reading.rounding, last.rounding)
    if reading.rounding == last.rounding or margin > 0.01:
        margin = 0
    if abs(reading.value - last.value) > margin or reading.wording == last.wording:
        return False
    return not counters.is_before(last.counters, reading.counters)
