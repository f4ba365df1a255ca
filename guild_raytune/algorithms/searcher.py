"""A searcher chooses configurations. Each keeps its position for as long as the search exists."""

import abc
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from guild_raytune.algorithms.scheduler import Budget
from guild_raytune.core.events import Flags
from guild_raytune.core.results import Result
from guild_raytune.search.plan import Plan


class Suggestion(NamedTuple):
    position: int
    flags: Flags


class Searcher(abc.ABC):
    """Configurations that a person has added have negative positions, and count toward no limit."""

    is_waiting = False  # for results or for time, so that a later call may give a configuration
    metrics: Sequence[str] = ()  # those of its own choice, without which it learns nothing
    notice: str | None = None  # for the user

    def __init__(self, plan: Plan, earlier: Mapping[int, Flags]) -> None:
        """`earlier` holds the configurations that the search has already, by their positions."""
        self._plan, self.known = plan, dict(earlier)
        self._tried = {plan.space.key(flags) for flags in earlier.values()}
        self._count = sum(position >= 0 for position in earlier)
        self._free = 0

    @property
    def is_done(self) -> bool:
        return self._count >= self._plan.configurations

    def suggest(self) -> Suggestion | None:
        """None if there is no further configuration, or none yet."""
        self.is_waiting = False
        if self.is_done or not (suggestion := self._choose()):
            return None
        self._count += 1
        self.on_add(*suggestion)
        return suggestion

    @abc.abstractmethod
    def _choose(self) -> Suggestion | None: ...

    @property
    def _next_position(self) -> int:
        while self._free in self.known:
            self._free += 1
        return self._free

    def on_plan(self, plan: Plan) -> None:
        """A person has changed the limits of the search."""
        self._plan = plan

    def on_budget(self, left: Budget) -> None:
        """Comes before each suggestion."""
        return

    def on_add(self, position: int, flags: Flags) -> None:
        """For its own suggestions, and for those of a person."""
        self.known[position] = flags
        self._tried.add(self._plan.space.key(flags))

    def on_result(self, position: int, result: Result) -> None:
        """Takes each step of a configuration once, up to that at which it is pruned."""
        return

    def on_end(self, position: int | None, flags: Flags, result: Result | None) -> None:
        """Takes a configuration's final result, or None if it has none that can be ranked.

        The configuration may be from before a restart, or with no position from another search.
        """
        return

    def on_cancel(self, position: int, flags: Flags) -> None:
        """In place of `on_end`, if a person or a signal ended it. Its point may be good."""
        return
