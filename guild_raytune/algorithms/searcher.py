"""A searcher chooses configurations. Each keeps its position for as long as the search exists."""

import abc
from collections.abc import Sequence
from typing import NamedTuple

from guild_raytune.algorithms.history import Entry, History
from guild_raytune.algorithms.scheduler import Budget
from guild_raytune.core.results import Result
from guild_raytune.core.states import State
from guild_raytune.core.values import Flags

_EARLIER_LEADERS = 6  # of the search that `prev-trials` names, which run again
_DRAWS = 12


class Suggestion(NamedTuple):
    position: int
    flags: Flags


class Searcher(abc.ABC):
    """Most searchers only implement `suggest`. The other hooks are for adapters to libraries."""

    is_waiting = False  # for results or for time, so that a later call may give a configuration
    metrics: Sequence[str] = ()  # that a result must have for this searcher to learn from it
    notice: str | None = None  # for the user

    def __init__(self, history: History) -> None:
        self._history, self._plan, self._space = history, history.plan, history.plan.space
        self._leaders: list[Flags] = []
        self._begin()

    def _begin(self) -> None:
        """Sets up what depends on the space."""
        return

    def follow_space(self) -> None:
        """Learns anew from the history if `raytune:set` has changed the space."""
        if self._space is self._plan.space:
            return
        self._space = self._plan.space
        self._history.follow_space()
        self._begin()
        for entry in self._history.entries:
            if entry.state != State.RUNNING:
                self.on_end(entry)
        self.learn_from_earlier()

    def learn_from_earlier(self) -> None:
        """Takes in what other searches have found."""
        earlier = self._history.earlier.entries if self._history.earlier else []
        if self._plan.options.earlier_search:
            self._leaders = [each.flags for each in earlier[:_EARLIER_LEADERS]]
        else:  # these have trained just as they would here
            self._history.tried.update(self._space.key(each.flags) for each in earlier)
        for entry in earlier:
            self.on_earlier(entry)

    @property
    def is_done(self) -> bool:
        return self._history.counted >= self._plan.configurations

    @abc.abstractmethod
    def suggest(self, left: Budget) -> Suggestion | None:
        """None if there is no further configuration, or none yet."""

    def on_result(self, entry: Entry, result: Result) -> None:
        """Takes each step of a configuration once, up to that at which it is pruned."""
        return

    def on_end(self, entry: Entry) -> None:
        """The entry may also be from before a restart."""
        return

    def on_earlier(self, entry: Entry) -> None:
        """The entry is of another search, and may lie outside the space."""
        return

    def _may_run(self, flags: Flags) -> bool:
        return self._space.key(flags) not in self._history.tried and self._space.allows(flags)

    def _untried(self) -> Suggestion | None:
        """A random point that the search does not have yet."""
        position = self._history.free_position
        flags = self._space.untried(self._plan.seed, position, self._history.tried)
        return None if flags is None else Suggestion(position, flags)

    def _first(self) -> Suggestion | None:
        """The values that the user wants tried first, if it is their turn."""
        if self._history.free_position == 0 and self._space.firsts:
            return Suggestion(0, self._space.flags_at(self._space.sample(self._plan.seed, 0)))
        return self._earlier_leader()

    @property
    def _is_trying_leaders(self) -> bool:
        return self._history.free_position < 1.5 * len(self._leaders)

    def _earlier_leader(self) -> Suggestion | None:
        """For two of three first trials, so that the third can show whether the leaders mislead."""
        position = self._history.free_position
        if not self._is_trying_leaders or position % 3 == 0:
            return None
        new = filter(self._may_run, map(self._moved_in, self._leaders))
        return Suggestion(position, flags) if (flags := next(new, None)) else None

    def _moved_in(self, leader: Flags) -> Flags:
        """A flag that it lacks gets the script's default, or else a random value. If `where` rules
        it out, as few of the rule's flags as possible get random values."""
        space = self._space
        draws = [space.sample(self._plan.seed, number) for number in range(1, _DRAWS)]
        point = draws[0] | space.nearest(self._plan.defaults) | space.nearest(leader)
        named = sorted(space.where.names & point.keys()) if space.where else []
        named.sort(key=lambda name: point[name] == leader.get(name))
        changes = [{}, *({name: draw[name]} for name in named for draw in draws)]
        changes.append({name: draws[0][name] for name in named})
        allowed = (point | change for change in changes if space.allows(point | change))
        return space.flags_at(next(allowed, point))
