"""Shows each dimension to another library's searcher as a choice of indexes or a range."""

from typing import Any

from guild_raytune.plan.dimensions import Choice, Dimension, Normal, Range

_TAIL = 1e-9


def bounds(dimension: Range | Normal) -> tuple[float, float, bool]:
    """The low and the high end, and whether the scale is logarithmic."""
    if isinstance(dimension, Normal):
        return _TAIL, 1 - _TAIL, False
    step = dimension.step or (1 if dimension.integer else 0)
    margin = 0 if dimension.log else step / 2  # so that rounding hits the ends as often as the rest
    return dimension.low - margin, dimension.high + margin, dimension.log


def decode(dimension: Dimension, value: Any) -> Any:
    if isinstance(dimension, Choice):
        return dimension.values[int(value)]
    if isinstance(dimension, Normal):
        value = dimension.distribution.inv_cdf(value)
    return dimension.nearest(float(value))


def encode(dimension: Dimension, value: Any) -> Any:
    if isinstance(dimension, Choice):
        return dimension.values.index(value)
    if isinstance(dimension, Range):
        return float(value)
    return min(max(dimension.distribution.cdf(value), _TAIL), 1 - _TAIL)
