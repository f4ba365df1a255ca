"""Where configurations come from: the grid, random draws, or one of Tune's searchers."""

import itertools
from collections.abc import Collection
from typing import Protocol

from guild_raytune.events import Flags
from guild_raytune.search.plan import Plan


class Proposer(Protocol):
    def propose(self) -> tuple[int, Flags] | None:
        """The next configuration and its position; None if there is none, or none yet."""

    def learn(self, position: int | None, flags: Flags, value: float | None) -> None:
        """Takes a result. It may be that of a configuration which was not proposed here."""


def proposer(plan: Plan, earlier: dict[int, Flags]) -> Proposer:
    """`earlier` holds the configurations that the search has already."""
    if plan.options.searcher == "random":
        return _Listed(plan, earlier)
    from guild_raytune.search.searchers import Adaptive  # which imports Tune

    return Adaptive(plan, earlier)


class _Listed:
    def __init__(self, plan: Plan, taken: Collection[int]) -> None:
        fresh = (point for point in plan.points() if point[0] not in taken)
        self._points = itertools.islice(fresh, max(0, plan.configurations - len(taken)))

    def propose(self) -> tuple[int, Flags] | None:
        return next(self._points, None)

    def learn(self, position: int | None, flags: Flags, value: float | None) -> None:
        """The points were fixed beforehand."""
