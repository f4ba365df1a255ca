"""Says which model a script has kept in silence, by its files or else by its source."""

import bisect
import itertools
import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from guild_raytune.core import metric_names
from guild_raytune.core.scalars import Scalar
from guild_raytune.core.statements import BOUNDARIES, Says, Statement
from guild_raytune.metrics.sources.saved_weights import UNREPORTED, Saved, SavedWeights, series_of
from guild_raytune.metrics.sources.saving_code import SavingCode

_MOST_METRICS, _MOST_FILES = 50, 20
_LEAST_GAINS = 2  # after the first value, with a file written at each


@dataclass
class _Series:
    times: "array[float]" = field(default_factory=lambda: array("d"))
    values: "array[float]" = field(default_factory=lambda: array("d"))
    start: int = 0  # of the last training, as of the last fold

    def last_training(self) -> "_Series":
        return _Series(self.times[self.start :], self.values[self.start :])

    def best(self, maximizes: bool) -> float:
        finite = filter(math.isfinite, self.values)
        return max(finite, default=math.nan) if maximizes else min(finite, default=math.nan)

    def is_saved_at_gains(self, writes: Sequence[float], maximizes: bool) -> bool:
        """A script may write the file just after it gives a value, or just before."""
        gains, ties, best = set[int](), {0, 1}, math.inf
        for count, value in enumerate(self.values, 1):
            loss = -value if maximizes else value
            if loss < best:
                gains.add(count)
                best = loss
            elif loss == best:  # the script knows more digits
                ties.add(count)
        gains.discard(1)
        if len(gains) < _LEAST_GAINS or len(self.values) in gains:
            return False
        for offset in (0, 1):
            saves = {bisect.bisect(self.times, time) + offset for time in writes}
            if gains <= saves <= gains | ties and not self._is_periodic(saves - {0, 1}):
                return True
        return False

    def _is_periodic(self, saves: set[int]) -> bool:
        gaps = {after - before for before, after in itertools.pairwise(sorted(saves))}
        return len(gaps) == 1 and max(saves) + min(gaps) > len(self.values)


class KeptModel:
    """Follows one attempt."""

    def __init__(self, code: SavingCode, objective: str, mode: str, is_first: bool = True) -> None:
        """Unless it `is_first`, an earlier attempt may have written the file that counts."""
        self.weights, self._is_first = SavedWeights(), is_first
        self._code, self._objective, self._maximizes = code, objective, mode == "max"
        self._series = {objective: _Series()}
        self._last_writes: dict[str, float] = {}
        self._writes = defaultdict[str, list[float]](list)  # by series
        self._has_closing = False

    def add(self, scalars: Iterable[Scalar]) -> None:
        for each in scalars:
            if each.statement:
                self._has_closing |= each.statement.says in (Says.FINAL, Says.CLOSING)
                if each.statement.says in BOUNDARIES:
                    steps = self._series[self._objective]
                    steps.start = len(steps.values)
            elif series := self._series.get(each.name):
                series.times.append(each.time)
                series.values.append(each.value)
            elif len(self._series) < _MOST_METRICS:
                self._series[each.name] = _Series(array("d", [each.time]), array("d", [each.value]))

    def add_write(self, file: str, time: float, evaluations: Sequence[str] | None = ()) -> None:
        """`evaluations` is None for a file that may as well be data."""
        self._last_writes[file] = time
        if evaluations is None:
            return
        self._writes[series_of(file)].append(time)
        self.weights.add_write(file, time, list(evaluations))

    def _delivered(self) -> Saved | None:
        steps = self._series[self._objective]
        if steps.start or not self._is_first:
            return None
        losses = [-value for value in steps.values] if self._maximizes else steps.values
        return self.weights.delivered(steps.times, losses)

    def warning(self) -> str:
        for name in filter(self._is_of_averaged_weights, self._series):
            if any(self._ways_of_keeping(name)):
                return (
                    f"the script keeps its model by {name}, so {self._objective} may be that of "
                    f"another model. If so, restart the search with {name} as its objective."
                )
        if self._has_closing or not ((saved := self._delivered()) and saved.step == UNREPORTED):
            return ""
        return (
            f"the script has saved a model without giving its {self._objective}, so a trial ranks "
            "by the value of another model. Have it print or log each evaluation."
        )

    def _is_of_averaged_weights(self, metric: str) -> bool:
        words = set(metric_names.words(metric))
        return words - set(metric_names.words(self._objective)) in ({"ema"}, {"swa"})

    def statement(self) -> Statement | None:
        """For when the attempt has ended. The objective comes before any other metric."""
        if (saved := self._delivered()) and saved.step != UNREPORTED:
            back = len(self._series[self._objective].values) - saved.step
            return Statement(Says.HOLDS, f"its {saved.file} has an earlier step's weights", back)
        for name, series in self._series.items():
            for maximizes, evidence in self._ways_of_keeping(name):
                if name != self._objective:
                    return Statement(Says.KEPT_BY, evidence, series.best(maximizes))
                if maximizes == self._maximizes:
                    return Statement(Says.KEEPS_BEST, evidence)
        return Statement(Says.KEEPS_LAST) if self._writes_only_its_last() else None

    def _ways_of_keeping(self, metric: str) -> Iterator[tuple[bool, str]]:
        """Whether the script wants that metric higher, and what shows it."""
        if not self._compares_trainings():
            for each in self._code.keepings:
                if each.is_by(metric):
                    yield each.maximizes, each.evidence
        training = self._series[metric].last_training()
        files = itertools.islice(self._writes.items(), _MOST_FILES)
        for (file, writes), maximizes in itertools.product(files, (False, True)):
            if training.is_saved_at_gains(writes, maximizes):
                yield maximizes, f"it writes {file} only after a gain in {metric}"

    def _compares_trainings(self) -> bool:
        """Whether it trains several models, and saves none before that one's last step."""
        steps = self._series[self._objective]
        times = steps.last_training().times
        if self._code.copies_weights or not (steps.start and times and self._writes):
            return False
        writes = itertools.chain.from_iterable(self._writes.values())
        return not any(times[0] < time < times[-1] for time in writes)

    def _writes_only_its_last(self) -> bool:
        steps = self._series[self._objective]
        if not (self._code.forgets_best and steps.times) or steps.start:
            return False
        # What it wrote before its first step, such as its data, is no trained model.
        files = {file: time for file, time in self._last_writes.items() if time > steps.times[0]}
        are_last = all(time > steps.times[-1] for time in files.values())
        return bool(files) and are_last and not any("best" in file.lower() for file in files)
