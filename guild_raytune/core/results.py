"""A result is a step with all the metrics known at it. Searchers and schedulers get results."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from guild_raytune.core.scalars import Scalar


@dataclass(frozen=True)
class Result:
    step: int
    metrics: Mapping[str, float]
    seconds: float = 0  # that the trial had run by then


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
            yield Result(pending.step, dict(known), seconds=seconds_at(pending.time))
            pending, fresh = None, set()
        known[scalar.name] = scalar.value
        fresh.add(scalar.name)
        if scalar.step:
            pending = scalar
    if pending:
        yield Result(pending.step, dict(known), seconds=seconds_at(pending.time))


def mean(members: Sequence[Mapping[str, float]]) -> Mapping[str, float]:
    """The mean of each metric that all members have."""
    if len(members) == 1:
        return members[0]
    shared = [name for name in members[0] if all(name in metrics for metrics in members)]
    return {name: sum(each[name] / len(members) for each in members) for name in shared}
