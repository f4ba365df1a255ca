"""Shows each dimension to another library's searcher as a choice of indexes or a range."""

from typing import Any

from guild_raytune.plan.around import Around
from guild_raytune.plan.dimensions import Choice, Dimension, Distribution, Normal, Range

_TAIL = 1e-9


def bounds(dimension: Range | Normal | Distribution | Around) -> tuple[float, float, bool]:
    """The low and the high end, and whether the scale is logarithmic."""
    if not isinstance(dimension, Range):
        return _TAIL, 1 - _TAIL, False
    step = dimension.step or (1 if dimension.integer else 0)
    margin = 0 if dimension.log else step / 2  # so that rounding hits the ends as often as the rest
    return dimension.low - margin, dimension.high + margin, dimension.log


def decode(dimension: Dimension, value: Any) -> Any:
    if isinstance(dimension, Choice):
        return dimension.values[int(value)]
    if isinstance(dimension, Range):
        return dimension.nearest(float(value))
    return dimension.inv_cdf(value)


def encode(dimension: Dimension, value: Any) -> Any:
    if isinstance(dimension, Choice):
        return dimension.values.index(value)
    if isinstance(dimension, Range):
        return float(value)
    return min(max(dimension.cdf(value), _TAIL), 1 - _TAIL)
