"""The searcher `random`: a grid, the rows of a batch file, or random draws."""

import bisect
import itertools
from collections.abc import Iterator, Mapping

from guild_raytune.algorithms.scheduler import Budget
from guild_raytune.algorithms.searcher import Searcher, Suggestion
from guild_raytune.core.values import Flags
from guild_raytune.plan.plan import Plan
from guild_raytune.plan.space import sampled_positions


class GridOrRandomSearcher(Searcher):
    def _begin(self) -> None:
        self._total = -1

    def suggest(self, left: Budget) -> Suggestion | None:
        if self._total != self._plan.configurations:  # which `raytune:set` can change
            known = {position: entry.flags for position, entry in self._history.own.items()}
            self._points, self._total = points(self._plan, known), self._plan.configurations
        return next(self._points, None)


def points(plan: Plan, earlier: Mapping[int, Flags]) -> Iterator[Suggestion]:
    """Each configuration that the search does not have yet, with its lasting position."""
    earlier = {position: plan.in_full(flags) for position, flags in earlier.items()}
    if plan.grid_size is None:
        return _draws(plan, earlier)
    return _changed_grid(plan, earlier) if plan.is_changed else _grid(plan, earlier)


def _changed_grid(plan: Plan, earlier: Mapping[int, Flags]) -> Iterator[Suggestion]:
    """The earlier positions are those of another grid, so its points are known by their flags."""
    space = plan.space
    tried = {
        space.key(flags) for position, flags in earlier.items() if plan.counts(position, flags)
    }
    new = (flags for _, flags in _grid(plan, {}) if space.key(flags) not in tried)
    return map(Suggestion, itertools.count(max([-1, *earlier]) + 1), new)


def _draws(plan: Plan, earlier: Mapping[int, Flags]) -> Iterator[Suggestion]:
    space, has_untried = plan.space, True
    tried = {space.key(flags) for flags in earlier.values()}
    for position in (n for n in range(plan.configurations) if n not in earlier):
        flags = space.untried(plan.seed, position, tried) if has_untried else None
        if flags is None:  # from here on, points repeat
            has_untried = False
            flags = space.flags_at(space.sample(plan.seed, position))
        tried.add(space.key(flags))
        yield Suggestion(position, flags)


def _grid(plan: Plan, earlier: Mapping[int, Flags]) -> Iterator[Suggestion]:
    """Past the grid's end, positions cycle through the rows with functions, and draw anew."""
    starts = [0, *itertools.accumulate(space.grid.size or 0 for space in plan.spaces)]
    count, size = plan.configurations, starts[-1]
    rows = [row for row, space in enumerate(plan.spaces) if not space.is_grid]
    again = itertools.cycle(place for row in rows for place in range(starts[row], starts[row + 1]))
    for position in itertools.chain(sampled_positions(size, count, plan.seed), range(size, count)):
        place = position if position < size else next(again)
        if position not in earlier:
            row = bisect.bisect_right(starts, place) - 1
            space = plan.spaces[row]
            drawn = {} if space.is_grid else space.sample(plan.seed, position)
            yield Suggestion(
                position, space.flags_at(drawn | space.grid.point_at(place - starts[row]))
            )
