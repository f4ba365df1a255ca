"""The searcher `random`: a grid, the rows of a batch file, or random draws."""

import itertools
from collections.abc import Collection

from guild_raytune.algorithms.searcher import Suggestion
from guild_raytune.core.events import Flags
from guild_raytune.core.results import Result
from guild_raytune.search.plan import Plan


class GridOrRandomSearcher:
    def __init__(self, plan: Plan, taken: Collection[int]) -> None:
        fresh = (Suggestion(*point) for point in plan.points() if point[0] not in taken)
        self._points = itertools.islice(fresh, max(0, plan.configurations - len(taken)))

    def suggest(self) -> Suggestion | None:
        return next(self._points, None)

    def on_end(self, position: int | None, flags: Flags, result: Result | None) -> None:
        """The points were fixed beforehand."""
