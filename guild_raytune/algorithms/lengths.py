"""Tells from a configuration's flags how long it will train, by the trials that have completed."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from guild_raytune.algorithms.log_linear import LogLinear
from guild_raytune.core.values import Flags
from guild_raytune.plan.dimensions import Choice
from guild_raytune.plan.space import Space

_Law = tuple[tuple[str, int], ...]  # the flags to which the length is in proportion, with a power
_BY_WORD = 0  # in place of a power: each of the flag's values has a length of its own

_TOLERANCE = 0.1  # of a length, or else one unit
_LEAST_FOR_FIT, _MOST_FOR_FIT = 6, 200
_LEAST_EXPLAINED = 0.6  # of the variance of the lengths' logarithms


class Lengths:
    """A length is mostly the same for all, or in proportion to counts such as the epochs, or in
    inverse proportion to others such as the batch size, or set by a word such as a preset. Of the
    laws that no completed trial has broken, the one that gives the most counts, which prunes the
    least."""

    def __init__(self, space: Space) -> None:
        self._space = space
        counts = [name for name, each in space.dimensions.items() if is_count(each)]
        single: list[_Law] = [((name, power),) for name in counts for power in (1, -1)]
        ratios: list[_Law] = [((a, 1), (b, -1)) for a, b in itertools.permutations(counts, 2)]
        words = [name for name, each in space.dimensions.items() if _is_word(each)]
        self._laws: list[_Law] = [(), *single, *ratios, *(((name, _BY_WORD),) for name in words)]
        # These, such as more trees for a lower rate, count only once all the others are broken.
        reals = [name for name in space.dimensions if name not in (*counts, *words)]
        reals = [name for name in reals if _may_be_positive(space.dimensions[name])]
        self._rare: list[_Law] = [((name, power),) for name in reals for power in (1, -1)]
        self._known: list[tuple[Flags, float]] = []
        self._distinct: set[float] = set()
        self._fit: LogLinear | None = None
        self._estimates: dict[str, float] = {}  # by that fit

    @property
    def are_equal(self) -> bool:
        """As far as is known, since no flag could change them."""
        return self._laws == [()]

    @property
    def are_exact(self) -> bool:
        return len(self._laws) == 1 and len(self._known) > 1

    @property
    def are_certain(self) -> bool:
        """Whether the completed trials have ruled out every other law."""
        return len(self._laws) == 1 and bool(self._known) and not self._rare

    @property
    def are_identical(self) -> bool:
        return len(self._known) > 1 and len(self._distinct) == 1

    @property
    def are_ambiguous(self) -> bool:
        return len([law for law in self._laws if len(law) < 2] or self._laws) > 1

    @property
    def are_unrelated(self) -> bool:
        """To the flags, as where each trial stops by its own patience."""
        return not (self._laws or self._fit)

    @property
    def may_follow_a_word(self) -> bool:
        """Although the completed trials have all had the same length."""
        return () in self._laws and any(p == _BY_WORD for law in self._laws for _, p in law)

    def add_alike(self, flags: Flags) -> bool:
        """For a trial that would be as long as those. Returns whether that rules out a word."""
        before = self._laws
        self._laws = [law for law in before if not self._is_idle_word(law, flags)]
        return self._laws != before

    def add(self, flags: Flags, length: float) -> bool:
        """Returns whether that changes the answer for other flags."""
        before, was_unknown = self._laws, self.of(flags) is None
        self._known.append((flags, length))
        self._distinct.add(length)
        count = len(self._known)
        self._laws = [law for law in before if _is_near(self._by(law, flags), length)]
        self._rare = [law for law in self._rare if _is_near(self._by(law, flags), length)]
        if not self._laws:
            self._laws, self._rare = self._rare, []
        if () in self._laws:
            self.add_alike(flags)
        if self._laws:
            return self._laws != before or was_unknown
        if count < _LEAST_FOR_FIT or (count > 20 and count & (count - 1)):
            return bool(before)
        points, lengths = zip(*self._known[-_MOST_FOR_FIT:], strict=True)
        had_fit, fit = bool(self._fit), LogLinear(self._features(points), lengths)
        self._estimates.clear()
        self._fit = fit if fit.explained > _LEAST_EXPLAINED else None
        return bool(before or had_fit or self._fit)

    def of(self, flags: Flags) -> float | None:
        if self._fit:
            if (key := self._space.key(flags)) not in self._estimates:
                self._estimates[key] = math.exp(self._fit.predict(self._features([flags]))[0][0])
            return self._estimates[key]
        if not (self._laws and self._known):
            return None
        simple = [law for law in self._laws if len(law) < 2] or self._laws
        longest = max(self._by(law, flags) for law in simple)
        return longest if longest < math.inf else None

    def _is_idle_word(self, law: _Law, flags: Flags) -> bool:
        """Whether two of its values have given the same length."""
        first = self._known[0][0]
        return any(power == _BY_WORD and flags.get(n) != first.get(n) for n, power in law)

    def _by(self, law: _Law, flags: Flags) -> float:
        """Infinite for a word with which no trial has completed."""
        first, length = self._known[0]
        for name, power in law:
            if power == _BY_WORD:
                alike = (n for known, n in self._known if known.get(name) == flags.get(name))
                return next(alike, math.inf)
            if _is_positive(flags.get(name)) and _is_positive(first.get(name)):
                length *= (flags[name] / first[name]) ** power
        return length

    def _features(self, points: Sequence[Flags]) -> Any:
        columns = [[0.0] * len(points)]
        for name, dimension in self._space.dimensions.items():
            values = [point.get(name) for point in points]
            if isinstance(dimension, Choice) and not all(map(_is_positive, dimension.values)):
                columns += [[v == each for v in values] for each in dimension.values[1:20]]
            elif isinstance(dimension, Choice) or getattr(dimension, "low", 0) > 0:
                columns.append([math.log(v) if v and _is_positive(v) else 0 for v in values])
            else:
                columns.append([v if isinstance(v, int | float) else 0 for v in values])
        return np.array(columns, dtype=float).T


def is_count(dimension: Any) -> bool:
    """A count may be a real, as in `total_steps=5e3` or `epochs=2.5`."""
    if isinstance(dimension, Choice):
        numbers = [value for value in dimension.values if type(value) in (int, float)]
        return len(numbers) == dimension.size > 1 and all(n >= 1 or n % 1 == 0 for n in numbers)
    return bool(dimension.integer or getattr(dimension, "low", 0) >= 1)


def _may_be_positive(dimension: Any) -> bool:
    if isinstance(dimension, Choice):
        return len(set(filter(_is_positive, dimension.values))) > 1
    return bool(getattr(dimension, "high", math.inf) > 0)


def _is_word(dimension: Any) -> bool:
    return (
        isinstance(dimension, Choice)
        and len(set(map(str, dimension.values))) > 1
        and any(isinstance(value, str) for value in dimension.values)
    )


def _is_positive(value: Any) -> bool:
    return type(value) in (int, float) and value > 0


def _is_near(expected: float, length: float) -> bool:
    return abs(expected - length) <= max(_TOLERANCE * length, 1 if length > 3 else 0)
