"""A scheduler decides whether a configuration goes on. It answers each event with actions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from guild_raytune.algorithms.history import Entry, History
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.results import Result
from guild_raytune.core.values import Flags

# The steps at which `auto` compares curves: 1, 2, 3, 4, 6, 8, 12, 16 and so on.
RUNGS = sorted(factor << power for factor in (1, 3) for power in range(30))


@dataclass(frozen=True)
class Stop:
    position: int
    option: str = ""  # whose budget would not let it finish, if it is not simply behind


@dataclass(frozen=True)
class Pause:
    """Its trials end at their next checkpoint, or do not start, and wait for `Resume`."""

    position: int


@dataclass(frozen=True)
class Resume:
    position: int


@dataclass(frozen=True)
class Clone:
    """After its pause, it goes on from the source's checkpoint, with other flags."""

    position: int
    source: int
    flags: Flags


@dataclass(frozen=True)
class Resize:
    """After its pause, it goes on with this allocation."""

    position: int
    allocation: Allocation


@dataclass(frozen=True)
class Draw:
    """Ask the searcher for a new configuration."""


@dataclass(frozen=True)
class Hold:
    """Draw no configuration, since a new one could not finish within this option's budget."""

    option: str


Action = Stop | Pause | Resume | Clone | Resize | Draw | Hold


@dataclass(frozen=True)
class Budget:
    """What a search has left. Steps are those of configurations, whatever their members."""

    steps: float = math.inf
    seconds: float = math.inf
    share: float = 1  # of the budget that is nearest to its end


class Scheduler:
    """This base lets every trial run to its end. The history is updated before each call."""

    metrics: Sequence[str] = ()  # that a custom scheduler needs besides the objective

    def __init__(self, history: History) -> None:
        self._history, self._plan = history, history.plan

    def on_room(self, left: Budget, may_draw: bool) -> list[Action]:
        """Another trial could start. With no action, none does."""
        return [Draw()] if may_draw else []

    def on_add(self, entry: Entry) -> list[Action]:
        return []

    def on_result(self, entry: Entry, result: Result, left: Budget) -> list[Action]:
        """Takes each step once, and none while the configuration is paused."""
        return []

    def on_end(self, entry: Entry) -> list[Action]:
        """Called when the entry gives no more results, and again once all its trials have ended."""
        return []

    def on_restart(self, entry: Entry, results: Sequence[Result]) -> list[Action]:
        """For a configuration from before a restart, on whose results it can no longer act."""
        return []
