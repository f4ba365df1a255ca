"""Advice on the space: ranges that end too soon, and flags that make no difference."""

import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from guild_raytune.core import ranks
from guild_raytune.core.values import Flags
from guild_raytune.plan.dimensions import Choice, Dimension, Range
from guild_raytune.plan.plan import Plan
from guild_raytune.reporting import formatting
from guild_raytune.reporting.advice import widening
from guild_raytune.search.ranking import Score
from guild_raytune.store.search import SearchRecord
from guild_raytune.store.trial import TrialRecord

_LEAST_FOR_EDGE, _LEAST_FOR_EFFECT = 8, 20
_EDGE = 0.15  # of a range
_BINS = 5


def advice(search: SearchRecord, plan: Plan, scores: Sequence[Score[TrialRecord]]) -> Iterator[str]:
    # Where lengths differ, a pruned trial's value is from a step that suits some flags better.
    lengths = [each.trials[0].data.steps for each in scores if not each.is_partial]
    if lengths and max(lengths) > 1.2 * min(lengths):
        scores = [each for each in scores if not each.is_partial]
    points = [each.trials[0].data.flags for each in scores]
    places = ranks.of([(each.is_partial, each.loss) for each in scores])
    dimensions = {} if plan.rows or plan.goals.others else plan.space.dimensions
    for name, dimension in dimensions.items():
        pairs = [
            (p[name], at) for p, at in zip(points, places, strict=True) if p.get(name) in dimension
        ]
        if len(pairs) >= _LEAST_FOR_EDGE and name in points[0] and (end := _edge(dimension, pairs)):
            assert isinstance(dimension, Range | Choice)
            yield (
                f"The best values of {name} lie at the {end} end of its range. To search beyond "
                f"it: {widening.command(search, plan, name, dimension, end)}"
            )
    if not plan.goals.is_plain:
        return
    everywhere = [name for name in dimensions if all(name in point for point in points)]
    for name in _without_effect(everywhere, points, places):
        yield (
            f"{name} made no difference that {len(points)} results can show. Give it one value, "
            f"such as {name}={formatting.flag_value(points[0][name])}."
        )


def _edge(dimension: Dimension, pairs: list[tuple[Any, float]]) -> str | None:
    """The three best must lie there, and all results must lean that way."""
    values, places = zip(*pairs, strict=True)
    if isinstance(dimension, Range):
        low, high, log = dimension.low, dimension.high, dimension.log
        scale = math.log if log else float
        units = [(scale(v) - scale(low)) / (scale(high) - scale(low) or 1) for v in values[:3]]
    elif isinstance(dimension, Choice) and dimension.size > 2 and _are_numbers(dimension.values):
        low, *_, high = ordered = sorted(dimension.values)
        units, log = [ordered.index(value) / (len(ordered) - 1) for value in values[:3]], False
    else:
        return None
    lean = ranks.correlation(values, places) * math.sqrt(len(pairs) - 1)
    # A range that starts at 0, or a count at 1, or a share that ends at 1, cannot be widened.
    if max(units) < _EDGE and lean > 2 and not (low == 0 or (low == 1 and type(values[0]) is int)):
        return "low"
    return "high" if min(units) > 1 - _EDGE and lean < -2 and (high != 1 or log) else None


def _are_numbers(values: Sequence[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def _without_effect(names: list[str], points: list[Flags], places: list[float]) -> list[str]:
    """Those that add nothing where a sum of one effect for each flag explains the ranks well."""
    if len(points) < _LEAST_FOR_EFFECT or len(names) < 2 or len(set(places)) < 2:
        return []
    groups = {name: _groups([point[name] for point in points]) for name in names}
    left, effects = [place - 0.5 for place in places], {name: [0.0] * len(points) for name in names}
    for name in names * 4:
        for rows in groups[name]:
            shift = statistics.fmean(left[row] for row in rows)
            for row in rows:
                left[row] -= shift
                effects[name][row] += shift
    total, noise = statistics.pvariance(places), statistics.pvariance(left)
    # A flag without any effect gets this much of the noise by chance.
    chance = {name: 2 * noise * (len(groups[name]) - 1) / len(points) for name in names}
    return [
        name
        for name in names
        if noise < total / 5
        and len(groups[name]) > 1
        and statistics.pvariance(effects[name]) <= min(chance[name] + 1e-12, total / 50)
    ]


def _groups(values: list[Any]) -> list[list[int]]:
    keys: Sequence[Hashable] = list(map(repr, values))
    if len(set(keys)) > 2 * _BINS and _are_numbers(values):
        keys = [int(place * _BINS) for place in ranks.of(values)]
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return list(rows.values())
