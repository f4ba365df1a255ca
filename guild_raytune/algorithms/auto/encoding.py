"""Turns a space's points into rows of numbers, which go from 0 to 1 in a range, and back."""

import functools
import math
from typing import Any

import numpy as np

from guild_raytune.algorithms.curves import Array
from guild_raytune.algorithms.lengths import is_count
from guild_raytune.core.values import Flags
from guild_raytune.plan.around import Around
from guild_raytune.plan.dimensions import Choice, Dimension, Distribution, Normal, Range
from guild_raytune.plan.space import Space

_MOST_COLUMNS = 12
_REACH = 0.4  # of the first range
_TAIL = 0.001  # of a normal distribution, which is left out


class Encoding:
    """A point has a coordinate for each dimension. A flag that does not apply is at the middle."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._dimensions = {name: _ordered(each) for name, each in space.dimensions.items()}
        self.size = len(self._dimensions)
        self.no_points = np.empty((0, self.size))
        choices = ((n, each) for n, each in self._dimensions.items() if isinstance(each, Choice))
        self._words = {name for name, each in choices if each.size > 2 and not _is_numeric(each)}

    def point(self, flags: Flags, may_lack: bool = False) -> list[float] | None:
        """A number beyond its range has a place too, since the range may have been another. None
        if some value has no place."""
        applying = self._space.flags_at({name: flags.get(name) for name in self._dimensions})
        point = []
        for name, dimension in self._dimensions.items():
            is_absent = name not in applying or (may_lack and name not in flags)
            unit = 0.5 if is_absent else _to_unit(dimension, flags.get(name))
            if unit is None and may_lack and name in (near := self._space.nearest(flags)):
                unit = _to_unit(dimension, near[name])
            if unit is None:
                return None
            point.append(unit)
        return point

    def bounds(self, leaders: Array) -> tuple[Array, Array]:
        """Of the points to try. `around` reaches some way beyond each leader, within its limits."""
        lows, highs = np.zeros(self.size), np.ones(self.size)
        for at, each in enumerate(self._dimensions.values()):
            if isinstance(each, Around):
                lows[at] = max(leaders[:, at].min(initial=_REACH) - _REACH, each.unit(each.low))
                highs[at] = min(
                    leaders[:, at].max(initial=1 - _REACH) + _REACH, each.unit(each.high)
                )
        return lows, highs

    def flags(self, point: Array) -> Flags:
        values = zip(self._dimensions.items(), point.tolist(), strict=True)
        return self._space.flags_at({name: _from_unit(each, u) for (name, each), u in values})

    def features(self, points: Array) -> Array:
        """What the model sees: whole numbers are rounded, and a choice among words is one-hot."""
        columns, applies = [], self._applying(points)
        for (name, dimension), unit in zip(self._dimensions.items(), points.T, strict=True):
            if name in self._words and dimension.size:
                codes = _codes(dimension.size)[_index(dimension.size, unit).astype(int)]
                columns.append(codes * applies[name][:, None])
            else:
                columns.append(np.where(applies[name], _rounded(dimension, unit), 0.5)[:, None])
        return np.hstack(columns)

    @functools.cached_property
    def _columns(self) -> list[Dimension]:
        """The dimension of each feature."""
        return [
            each
            for name, each in self._dimensions.items()
            for _ in range(_codes(each.size).shape[1] if name in self._words else 1)
        ]

    @property
    def may_cost(self) -> Array:
        """By feature, whether it is of a kind that often costs time."""
        return np.array([may_cost(each) for each in self._columns])

    def with_log_counts(self, features: Array) -> Array:
        """The features with each count as its logarithm, since time goes with a power of it."""
        columns = zip(self._columns, features.T, strict=True)
        return np.stack([_log_count(each, unit) for each, unit in columns], axis=1)

    def _applying(self, points: Array) -> dict[str, Array]:
        space, units = self._space, dict(zip(self._dimensions, points.T, strict=True))
        applies = {name: np.ones(len(points)) for name in [*space.constants, *units]}
        for each in space.conditions:
            if parent := self._dimensions.get(each.parent):
                holds = [each.holds_for(_from_unit(parent, u)) for u in units[each.parent].tolist()]
            else:
                holds = [each.holds_for(space.constants[each.parent])]
            applies[each.flag] *= applies[each.parent] * holds
        return applies


@functools.cache
def _codes(size: int) -> Array:
    """A row for each of so many words, all about equally far apart. A model could not learn a
    column for each of very many."""
    if size <= _MOST_COLUMNS:
        return np.eye(size) / 2
    return np.random.default_rng(0).normal(0, 0.5 / _MOST_COLUMNS**0.5, (size, _MOST_COLUMNS))


def may_cost(dimension: Dimension) -> bool:
    """A count or a word often changes how long a trial takes, and a rate or a share seldom does."""
    return is_count(dimension) or (isinstance(dimension, Choice) and not _is_numeric(dimension))


def _log_count(dimension: Dimension, unit: Array) -> Array:
    """Any other unit stays as it is."""
    if isinstance(dimension, Range) and dimension.low >= 1 and not dimension.log:
        return np.log(np.interp(unit, (0, 1), (dimension.low, dimension.high)))
    if isinstance(dimension, Choice) and is_count(dimension):
        values = np.array(dimension.values, dtype=float)
        if values.min() > 0:
            return np.log(values[_index(len(values), unit).astype(int)])
    return unit


def _is_numeric(choice: Choice) -> bool:
    return all(type(value) in (int, float) for value in choice.values)


def _ordered(dimension: Dimension) -> Dimension:
    if isinstance(dimension, Choice) and _is_numeric(dimension):
        return Choice(tuple(sorted(dimension.values)))
    return dimension


def _index(size: int, unit: Array) -> Array:
    return np.minimum(np.floor(unit * size), size - 1)


def _rounded(dimension: Dimension, unit: Array) -> Array:
    if isinstance(dimension, Around) and dimension.integer:
        units, places = np.unique(unit, return_inverse=True)
        return np.array([dimension.unit(dimension.at_unit(each)) for each in units.tolist()])[
            places
        ]
    if not dimension.size:
        return unit
    if isinstance(dimension, Range) and dimension.log:
        span = math.log(dimension.high / dimension.low)
        whole = np.maximum(1, np.round(dimension.low * np.exp(unit * span)))
        return np.log(whole / dimension.low) / span
    return np.where(unit > 1, unit, (_index(dimension.size, unit) + 0.5) / dimension.size)


def _to_unit(dimension: Dimension, value: Any) -> float | None:
    if isinstance(dimension, Choice):
        return (
            (dimension.values.index(value) + 0.5) / dimension.size if value in dimension else None
        )
    if type(value) not in (int, float) or not math.isfinite(value):
        return None
    if isinstance(dimension, Normal | Distribution):
        return dimension.cdf(value)
    if isinstance(dimension, Around):
        return dimension.unit(value) if value in dimension else None
    if dimension.log:
        span = math.log(dimension.high / dimension.low)
        return math.log(value / dimension.low) / span if value > 0 else None
    if dimension.size:
        return ((value - dimension.value_at(0)) / (dimension.step or 1) + 0.5) / dimension.size
    return (value - dimension.low) / (dimension.high - dimension.low)


def _from_unit(dimension: Dimension, unit: float) -> object:
    if isinstance(dimension, Normal | Distribution):
        return dimension.inv_cdf(min(max(unit, _TAIL), 1 - _TAIL))
    if isinstance(dimension, Around):
        return dimension.at_unit(unit)
    if isinstance(dimension, Range) and dimension.log:
        value = dimension.low * (dimension.high / dimension.low) ** unit
        return dimension.nearest(float(f"{value:.12g}"))
    if isinstance(dimension, Choice) or dimension.size:
        size = dimension.size or 1
        return dimension.value_at(min(max(int(unit * size), 0), size - 1))
    return dimension.nearest(dimension.low + unit * (dimension.high - dimension.low))
