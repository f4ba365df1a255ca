"""The values that one flag may take."""

import math
import random
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any

from guild_raytune.plan.around import Around


@dataclass(frozen=True)
class Choice:
    values: tuple[Any, ...]
    listed: bool = True  # written as a list, and so part of a grid
    weights: tuple[float, ...] = ()
    first = None

    @property
    def size(self) -> int:
        return len(self.values)

    def value_at(self, index: int) -> Any:
        return self.values[index]

    def sample(self, rng: random.Random) -> Any:
        return (
            rng.choices(self.values, self.weights)[0] if self.weights else rng.choice(self.values)
        )

    def __contains__(self, value: Any) -> bool:
        return value in self.values

    def __str__(self) -> str:
        more = f", ... ({len(self.values)} values)" if len(self.values) > 10 else ""
        return f"one of {', '.join(map(str, self.values[:10]))}{more}"


@dataclass(frozen=True)
class Range:
    """Numbers from `low` to `high`, both included."""

    low: float
    high: float
    integer: bool
    log: bool = False
    step: float | None = None
    first: float | None = None

    @property
    def steps(self) -> int:
        """How many steps lead from `low` to the last value, where there are steps."""
        return int((self.high - self.low) / (self.step or 1) + 1e-9)

    @property
    def size(self) -> int | None:
        """How many values there are, or None for reals."""
        if self.step:
            return self.steps + 1
        return math.floor(self.high) - math.ceil(self.low) + 1 if self.integer else None

    def value_at(self, index: int) -> float:
        low = self.low if self.step else math.ceil(self.low)
        return self.nearest(low + index * (self.step or 1))

    def sample(self, rng: random.Random) -> float:
        if self.log:
            return self.nearest(math.exp(rng.uniform(math.log(self.low), math.log(self.high))))
        if self.step or self.integer:
            return self.nearest(self.low + rng.randint(0, self.steps) * (self.step or 1))
        return self.nearest(rng.uniform(self.low, self.high))

    def nearest(self, value: float) -> float:
        if self.step:
            steps = min(max(round((value - self.low) / self.step), 0), self.steps)
            value = float(f"{self.low + steps * self.step:.12g}")
        if self.integer:
            return min(max(round(value), math.ceil(self.low)), math.floor(self.high))
        return float(min(max(value, self.low), self.high))

    def __contains__(self, value: Any) -> bool:
        return is_number(value) and self.nearest(value) == value

    def __str__(self) -> str:
        text = f"{'integers' if self.integer else 'reals'} from {self.low:g} to {self.high:g}"
        if self.log:
            text += " on a log scale"
        if self.step:
            text += f" in steps of {self.step:g}"
        if self.first is not None:
            text += f", {self.first:g} first"
        return text


@dataclass(frozen=True)
class Normal:
    mean: float
    sd: float
    integer: bool
    first = size = None

    def sample(self, rng: random.Random) -> float:
        return self.nearest(rng.gauss(self.mean, self.sd))

    def nearest(self, value: float) -> float:
        return round(value) if self.integer else float(value)

    def cdf(self, value: float) -> float:
        return NormalDist(self.mean, self.sd).cdf(value)

    def inv_cdf(self, share: float) -> float:
        return self.nearest(NormalDist(self.mean, self.sd).inv_cdf(share))

    def __contains__(self, value: Any) -> bool:
        return is_number(value)

    def __str__(self) -> str:
        kind = "integers" if self.integer else "reals"
        return f"{kind}, normal with mean {self.mean:g} and deviation {self.sd:g}"


@dataclass(frozen=True)
class Distribution:
    """Any other. With a step, its values are rounded to multiples of that."""

    shape: str  # loguniform, normal, lognormal or beta
    a: float
    b: float
    step: float | None
    first = size = None

    @property
    def log(self) -> bool:
        return self.shape.startswith("log")

    @property
    def integer(self) -> bool:
        return isinstance(self.step, int)

    @cached_property
    def _scipy(self) -> Any:
        from scipy import stats  # which takes a second

        if self.shape == "lognormal":
            return stats.lognorm(self.b, scale=math.exp(self.a))
        return getattr(stats, {"normal": "norm"}.get(self.shape, self.shape))(self.a, self.b)

    def sample(self, rng: random.Random) -> float:
        if self.shape == "loguniform":
            return self.nearest(self.a * (self.b / self.a) ** rng.random())
        draws = {"normal": rng.gauss, "lognormal": rng.lognormvariate, "beta": rng.betavariate}
        return self.nearest(draws[self.shape](self.a, self.b))

    def nearest(self, value: float) -> float:
        supports = {"loguniform": (self.a, self.b), "lognormal": (0, math.inf), "beta": (0, 1)}
        low, high = supports.get(self.shape, (-math.inf, math.inf))
        value = float(min(max(value, low), high))
        if not self.step:
            return value
        value = round(value / self.step) * self.step
        return value if self.integer else float(f"{value:.12g}")

    def cdf(self, value: float) -> float:
        return float(self._scipy.cdf(value))

    def inv_cdf(self, share: float) -> float:
        return self.nearest(self._scipy.ppf(share))

    def __contains__(self, value: Any) -> bool:
        return is_number(value) and self.nearest(value) == value

    def __str__(self) -> str:
        rounded = f", rounded to multiples of {self.step:g}" if self.step else ""
        if self.shape == "loguniform":
            return f"reals from {self.a:g} to {self.b:g} on a log scale{rounded}"
        return f"reals, {self.shape} with the parameters {self.a:g} and {self.b:g}{rounded}"


Dimension = Choice | Range | Normal | Distribution | Around


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
