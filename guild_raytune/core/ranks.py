"""Ranks, which no diverged trial can distort."""

import bisect
import statistics
from collections.abc import Sequence
from typing import Any


def of(values: Sequence[Any]) -> list[float]:
    """Between 0 and 1. Equal values get the same."""
    ordered = sorted(values)
    places = (bisect.bisect_left(ordered, v) + bisect.bisect_right(ordered, v) for v in values)
    return [place / (2 * len(values)) for place in places]


def correlation(first: Sequence[Any], second: Sequence[Any]) -> float:
    """Spearman's, and 0 if either never changes."""
    try:
        return statistics.correlation(of(first), of(second))
    except statistics.StatisticsError:
        return 0
