"""A result is a step with all the metrics known at it. Searchers and schedulers get results."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from guild_raytune.core import metric_names
from guild_raytune.core.scalars import FOLD, RANK, TOTAL, Counters, Scalar


@dataclass(frozen=True)
class Result:
    step: int
    metrics: Mapping[str, float]
    seconds: float = 0  # that the trial had run by then
    counters: Counters = ()


def progress_counts(result: Result, chosen: str | None) -> dict[str, float]:
    """What may tell how far training has come, the most telling first. The amount of data that it
    has seen is the same for any batch size."""
    own = {name: count for name, count in result.counters if name not in (FOLD, RANK, TOTAL)}
    if chosen:
        names = (name for name in (*own, *result.metrics) if _is_named(name, chosen))
        found = {name: own.get(name, result.metrics.get(name, 0)) for name in names}
    else:
        found = {name: count for name, count in own.items() if name in ("epoch", "ep")}
        found |= {n: v for n, v in result.metrics.items() if _is_amount_of_data(n)} | own
    return {name: count for name, count in found.items() if 0 <= count < math.inf}


def _is_named(name: str, chosen: str) -> bool:
    """`global_step` is read as the counter `step`."""
    return name == chosen or name == metric_names.words(chosen)[-1].removesuffix("s")


def _is_amount_of_data(name: str) -> bool:
    words = set(metric_names.words(name))
    return bool(words & {"tokens", "samples", "timesteps", "frames"}) and "per" not in words


def collect(
    known: dict[str, float],
    scalars: Iterable[Scalar],
    seconds_at: Callable[[float], float] = lambda _time: 0,
) -> Iterator[Result]:
    """Yields a result for each step among the scalars, and keeps the last values in `known`.

    A metric that is reported together with the objective belongs to that step, even if it comes
    second.
    """
    pending: Scalar | None = None
    fresh: set[str] = set()
    for scalar in scalars:
        if scalar.statement:
            continue
        if pending and (scalar.time != pending.time or scalar.name in fresh):
            yield Result(pending.step, dict(known), seconds_at(pending.time), pending.counters)
            pending, fresh = None, set()
        known[scalar.name] = scalar.value
        fresh.add(scalar.name)
        if scalar.step:
            pending = scalar
    if pending:
        yield Result(pending.step, dict(known), seconds_at(pending.time), pending.counters)


def mean(members: Sequence[Mapping[str, float]]) -> Mapping[str, float]:
    """The mean of each metric that all members have."""
    if len(members) == 1:
        return members[0]
    shared = [name for name in members[0] if all(name in metrics for metrics in members)]
    return {name: sum(each[name] / len(members) for each in members) for name in shared}
