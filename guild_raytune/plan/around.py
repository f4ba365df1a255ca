"""`around[x]`: the values near x, on the scale that suits the flag, and within what it can mean."""

import math
import random
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any

from guild_raytune.plan import meanings
from guild_raytune.plan.meanings import Meaning

_UNITS = NormalDist(0.5, 0.35)  # six draws in seven lie in the first range
_DIGITS = 3  # of a value's distance from the floor or the ceiling
_FURTHEST, _FURTHEST_RATE, _FURTHEST_COUNT = 10_000, 200, 128  # times x


@dataclass(frozen=True)
class Around:
    """The scale is the logarithm of the distance from `floor`, less that from `ceiling`.

    On it, the first range goes from the unit 0 to the unit 1. Values beyond have units beyond.
    """

    first: float
    low: float
    high: float
    reach: float  # the factor from x to each end of the first range
    floor: float = 0
    ceiling: float = math.inf
    integer: bool = False
    usual: float = math.inf  # beyond which only the results lead
    size = None

    @classmethod
    def of(cls, flag: str, x: float, flag_type: str | None) -> "Around":
        if x < 0:
            raise ValueError("the number must be 0 or more")
        meaning = meanings.of(flag)
        is_real = x <= 1 and meaning not in (None, *meanings.WHOLE)
        if flag_type == "int" and x % 1:
            raise ValueError("the flag takes integers")
        if flag_type == "int" or (isinstance(x, int) and flag_type != "float" and not is_real):
            least = min(x, 2 if meaning == Meaning.TREE_SIZE else 1)
            low, high = max(least, x // _FURTHEST_COUNT), max(x, 1) * _FURTHEST_COUNT
            return cls(int(x), low, high, 4, floor=0 if x else -1, integer=True)
        if meaning == Meaning.RATE and 0 < x < 1:
            high = 1 if meanings.is_of_boosting(flag) else max(1, x * _FURTHEST_RATE)
            return cls(x, x / _FURTHEST, high, 30, usual=1)
        return cls._of_real(meaning, float(x))

    @classmethod
    def _of_real(cls, meaning: Meaning | None, x: float) -> "Around":
        if meaning == Meaning.DROPOUT and x < 1:
            return cls(x, 0, max(x, 0.9), 4, floor=-0.05, ceiling=1)
        if meaning == Meaning.SHARE and 0 < x <= 1:
            return cls(x, min(x, 0.05), 1, 2.7, ceiling=1.25)
        is_near_one = meaning == Meaning.DISCOUNT and x >= 0.5
        if (meaning == Meaning.MOMENTUM or is_near_one) and x <= 1:
            return cls(x, 0, max(x, 0.9999), 8, floor=-1, ceiling=1.0001)
        if not x or meaning in (Meaning.DECAY, Meaning.REGULARIZER, Meaning.ENTROPY):
            least = 0.01 if meaning == Meaning.REGULARIZER else 3e-5  # that is more than nothing
            high = max(x, 1) if meaning in (Meaning.DECAY, Meaning.ENTROPY) else max(x, 1) * 1000
            return cls(x, 0, high, 30, floor=-(x / 1000 or least))
        if meaning or x >= 1:
            return cls(x, x / _FURTHEST, x * _FURTHEST, 30 if meaning else 10)
        # It may be a probability.
        return cls(x, x / _FURTHEST, max(x, 0.9999), 30 if x < 0.05 else 8, ceiling=1)

    def within(self, low: float, high: float) -> "Around":
        if not low <= self.first <= high or max(low, self.low) >= min(high, self.high):
            raise ValueError(f"{self.first} must lie in a range from {low} to {high}")
        return replace(self, low=max(low, self.low), high=min(high, self.high))

    @property
    def log(self) -> bool:
        return self.low > 0 and self.first < self.ceiling / 4

    def _scaled(self, value: float) -> float:
        above = math.log(self.ceiling - value) if self.ceiling < math.inf else 0
        return math.log(value - self.floor) - above

    @cached_property
    def _first_range(self) -> tuple[float, float]:
        """Its start and its width. Near a limit it moves inwards."""
        low, high = self._scaled(self.low), self._scaled(min(self.high, self.usual))
        width = min(2 * math.log(self.reach), high - low)
        return min(max(self._scaled(self.first) - width / 2, low), high - width), width

    def unit(self, value: float) -> float:
        start, width = self._first_range
        return (self._scaled(min(max(value, self.low), self.high)) - start) / width

    def at_unit(self, unit: float) -> float:
        start, width = self._first_range
        ratio = math.exp(min(start + unit * width, 700))
        value = self.floor + ratio
        if self.ceiling < math.inf:
            value = (self.floor + ratio * self.ceiling) / (1 + ratio)
        room = max(min(value - self.floor, self.ceiling - value), 1e-300)
        return self.nearest(round(value, _DIGITS - 1 - math.floor(math.log10(room))) + 0.0)

    def cdf(self, value: float) -> float:
        return _UNITS.cdf(self.unit(value))

    def inv_cdf(self, share: float) -> float:
        return self.at_unit(_UNITS.inv_cdf(share))

    def sample(self, rng: random.Random) -> float:
        return self.at_unit(rng.gauss(_UNITS.mean, _UNITS.stdev))

    def nearest(self, value: float) -> float:
        value = min(max(value, self.low), self.high)
        if not self.integer:
            return float(value)
        if self.first < 16 or self.first % 8:
            return min(max(round(value), math.ceil(self.low)), math.floor(self.high))
        # A size such as 384 may have to stay a multiple of something, so it is halved or doubled.
        sizes = (self.first * 2.0**n for n in range(-7, 8))
        allowed = (int(size) for size in sizes if self.low <= size <= self.high and not size % 2)
        return min(allowed, key=lambda size: abs(math.log(size / value)))

    def __contains__(self, value: Any) -> bool:
        return type(value) in (int, float) and self.low <= value <= self.high

    def __str__(self) -> str:
        ends = (f"{float(f'{self.at_unit(unit):.3g}'):g}" for unit in (0, 1))
        kind = "integers" if self.integer else "reals"
        return f"{kind} around {self.first:g}, at first from {' to '.join(ends)}"
