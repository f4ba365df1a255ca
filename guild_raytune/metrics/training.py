"""Makes the objective's steps from its readings, and puts the script's statements between them."""

import bisect
import math
from collections import deque

from guild_raytune.core import metric_names
from guild_raytune.core.scalars import OUTPUT, Rank
from guild_raytune.core.statements import BOUNDARIES, CLOSINGS, Says, Statement
from guild_raytune.metrics import counters
from guild_raytune.metrics.closings import Closings
from guild_raytune.metrics.evaluations import Evaluations
from guild_raytune.metrics.ranks import Ranks
from guild_raytune.metrics.readings import Reading, stating

_END = math.inf, 0
_ALIKE = 1e-6  # as a share, since a value may have passed through float32
_MOST = 1000


class Training:
    """Steps may be held back on their way here. So a statement waits until the steps before it,
    by their times, have come."""

    def __init__(self, objective: str, has_steps: bool) -> None:
        """`has_steps` if an earlier attempt has given some."""
        self._objective, self._has_steps = objective, has_steps
        self._ranks, self.closings = Ranks(), Closings()
        self._evaluations = Evaluations(objective)
        self.has_framework = False
        self._waiting: list[Reading] = []
        self._standing: list[Reading] = []
        self._last: Reading | None = None  # step
        self._recent = deque[tuple[float, float | None]](maxlen=_MOST)  # steps, and their epochs
        self._tests = deque[tuple[float, float]](maxlen=_MOST)  # values, and their rounding
        self._returned: Reading | None = None
        self._others: dict[str, float] = {}  # the last value of each other metric
        self._broken: Reading | None = None  # since the last step
        self._has_recovered = False  # so `N/A` only marks an epoch without an evaluation

    @property
    def problem(self) -> str:
        return self._evaluations.problem

    def add(self, reading: Reading) -> list[Reading]:
        if reading.source != OUTPUT:
            return self._evaluate(reading)
        return [each for merged in self._ranks.add(reading) for each in self._evaluate(merged)]

    def _evaluate(self, reading: Reading) -> list[Reading]:
        given = self._release(self._settled_until(reading)) if self._waiting else []
        is_reported = reading.source.rank <= Rank.FRAMEWORK
        add = self._evaluations.add_reported if is_reported else self._evaluations.add
        for each in add(reading):
            if not each.statement:
                given += self._release(each.moment)
                self._note_step(each)
            elif each.statement.says in BOUNDARIES:
                given += self._end_training(each)
            given.append(each)
        return given

    def _settled_until(self, reading: Reading) -> tuple[float, int]:
        """What follows a reading that may yet be a step waits for it, unless a training ends."""
        before = (each.statement for each in self._waiting if each.moment < reading.moment)
        if any(each and each.says in BOUNDARIES for each in before):
            return reading.moment
        return min(each.moment for each in (reading, *self._evaluations.undecided))

    def _note_step(self, step: Reading) -> None:
        self._has_recovered |= self._broken is not None
        self._last, self._broken = step, None
        self._recent.append((step.value, step.counter(counters.EPOCH) if step.counters else None))

    def _end_training(self, boundary: Reading) -> list[Reading]:
        return self.closings.end_training(self._last, boundary.moment) if self._last else []

    def note_other(self, reading: Reading) -> None:
        """For another metric. A loss that is NaN, with no step after it, means divergence."""
        if len(self._others) < _MOST:
            self._others[reading.name] = reading.value
        if not math.isnan(reading.value) or reading.source == OUTPUT or not self._last:
            return
        is_loss = "loss" in metric_names.words(reading.name)
        is_test = metric_names.split_of(reading.name) == metric_names.TEST
        if is_loss and not is_test and reading.time > self._last.time:
            diverged = Statement(Says.DIVERGED, f"{reading.name} = nan")
            self._broken = stating(reading.source, diverged, reading.time)

    def state(self, reading: Reading, is_in_order: bool) -> list[Reading]:
        """`is_in_order` if no step can be on its way."""
        assert reading.statement
        says, _, value, rounding = reading.statement
        if says == Says.RANKS and value:
            self._ranks.expect(value)
            self.closings.ranks = value
            return [reading]
        if says in (Says.TESTED, *CLOSINGS) and value is not None and reading.source != OUTPUT:
            self.closings.known.append(value)
        if says == Says.TESTED:
            self._tests.append((value or 0, rounding))
            return []
        bisect.insort(self._waiting, reading, key=lambda each: each.moment)
        return self._release(_END) if is_in_order else []

    def state_at_end(self, reading: Reading) -> None:
        """For a statement that later steps leave standing."""
        self._standing = [reading]

    def _release(self, until: tuple[float, int]) -> list[Reading]:
        given = []
        while self._waiting and self._waiting[0].moment < until:
            reading = self._waiting.pop(0)
            assert reading.statement
            says = reading.statement.says
            if says == Says.DIVERGED:
                self._broken = reading
            elif says == Says.RETURNED:
                self._returned = reading
            elif says == Says.KEPT_EARLIER and not self.has_framework:
                given += self._by_steps_back(reading)
            elif says in BOUNDARIES:
                given += [*self._end_training(reading), reading]
                self._evaluations.begin_training()
            elif reading.source != OUTPUT or not self.has_framework:  # which says what it keeps
                given.append(reading)
        return given

    def _by_steps_back(self, reading: Reading) -> list[Reading]:
        assert reading.statement
        epochs = [epoch for _, epoch in reversed(self._recent)]
        named = reading.statement.value or 0
        if named not in epochs and (named := named + 1) not in epochs:  # it may count from 0
            return []
        steps_back = epochs.index(named)
        return [reading._replace(statement=reading.statement._replace(value=steps_back))]

    def _is_objective(self, value: float) -> bool:
        """A returned value is, unless it is a test's or another metric's, or far from the curve."""
        steps = [each for each, _ in self._recent]
        rounding = self._last.rounding if self._last else 0
        if any(abs(value - each) <= rounding + _ALIKE * abs(value) for each in steps):
            return True
        printed = {round(value, digits) for digits in range(2, 9)}
        others = self._others.values()
        if any(each in printed or math.isclose(each, value, rel_tol=_ALIKE) for each in others):
            return False
        if any(abs(value - each) <= margin for each, margin in self._tests):
            return False
        return len(steps) < 2 or 2 * min(steps) - max(steps) <= value <= 2 * max(steps) - min(steps)

    def _what_is_returned(self) -> list[Reading]:
        reading, self._returned = self._returned, None
        if not (reading and reading.statement and (value := reading.statement.value) is not None):
            return []
        closing = reading.statement._replace(says=Says.CLOSING, rounding=_ALIKE * abs(value))
        return [reading._replace(statement=closing)] if self._is_objective(value) else []

    def close(self) -> list[Reading]:
        """What the script has told an integration outweighs what it printed, and so comes last."""
        given = [each for merged in self._ranks.close() for each in self._evaluate(merged)]
        told = self._release(_END) + self._standing + self._what_is_returned()
        stated = self.closings.end_training(self._last) + told
        self._standing = []
        if not (self._last or self._has_steps):
            return self._only_result(stated)
        if self._broken and not self._has_recovered:
            stated.append(self._broken)
        self._broken = None
        return given + stated

    def _only_result(self, stated: list[Reading]) -> list[Reading]:
        """If the script has only stated its result, that is its one step."""
        for reading in reversed(stated):
            source, time, statement = reading.source, reading.time, reading.statement
            if statement and statement.says in CLOSINGS and statement.value is not None:
                self._last = Reading(source, self._objective, statement.value, time)
                return [self._last, reading]
        return []
