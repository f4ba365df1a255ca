"""Under `average-over`, each member shows the mean of its configuration as a scalar of its own."""

import itertools
import math
from collections.abc import Sequence

from guild_raytune.core.scalars import Scalar
from guild_raytune.store.trial import TrialRecord


def name_of(objective: str) -> str:
    return f"{objective.rpartition('#')[2]}_mean"


def add(members: Sequence[TrialRecord], value: float) -> None:
    """The curve ends at the `value` that ranks the configuration."""
    curves = [list(member.journal.objective()) for member in members]
    name, steps = name_of(members[0].objective.name), max(map(len, curves))
    if not all(curves) or any(name in member.journal.names() for member in members):
        return
    padded = [itertools.chain(curve, itertools.repeat(curve[-1])) for curve in curves]
    means = [
        Scalar(name, sum(s.value / len(row) for s in row), max(s.time for s in row), step)
        for step, *row in zip(range(1, steps + 1), *padded, strict=False)
    ]
    if not math.isclose(means[-1].value, value):  # under another rule than the last value
        means.append(means[-1]._replace(value=value, at=steps + 1))
    for member in members:
        member.journal.append(means)
