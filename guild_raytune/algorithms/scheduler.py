"""A scheduler decides whether a configuration goes on. It knows each by its position."""

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from guild_raytune.core.events import Allocation, Flags
from guild_raytune.core.results import Result

# The steps at which `auto` compares curves: 1, 2, 3, 4, 6, 8, 12, 16 and so on.
RUNGS = sorted(factor << power for factor in (1, 3) for power in range(30))


class Decision(enum.Enum):
    CONTINUE = enum.auto()
    PAUSE = enum.auto()
    STOP = enum.auto()


@dataclass(frozen=True)
class Exploit:
    """PBT wants a configuration to go on from another's checkpoint, with other flags."""

    source: int
    flags: Flags


@dataclass(frozen=True)
class Budget:
    """What a search has left. Steps are those of configurations, whatever their members."""

    steps: float = math.inf
    seconds: float = math.inf
    trial_seconds: float | None = None  # that the best completed trial took
    share: float = 1  # of the budget that is nearest to its end


class Scheduler(Protocol):
    """A class that inherits from this overrides only what it needs."""

    pauses: bool = False  # if so, it says when each trial starts, and needs checkpoints
    needs_population: bool = False  # all configurations at the start
    metrics: Sequence[str] = ()  # those of its own choice, without which it decides nothing

    def on_add(self, position: int, flags: Flags) -> None:
        """The searcher has suggested a configuration."""
        return

    def on_start(self, position: int, allocation: Allocation | None = None) -> None:
        """It starts, or goes on. The allocation is given where trials are resized."""
        return

    def on_result(self, position: int, result: Result, at_checkpoint: bool = False) -> Decision:
        return Decision.CONTINUE

    def on_checkpoint(self, position: int) -> None:
        return

    def on_exploit(self, position: int, step: int, flags: Flags) -> None:
        """Its exploit is settled. It is now at this step, and every later step is a new one."""
        return

    def on_end(self, position: int, result: Result | None = None, failed: bool = False) -> None:
        """`result` is its final one."""
        return

    def on_budget(self, left: Budget) -> None:
        """Comes before each result, and before `too_little_left`."""
        return

    def too_little_left(self) -> str | None:
        """The option whose budget would not let a new configuration run to its end."""
        return None

    def is_paused(self, position: int) -> bool:
        """Also true of one that has not started, where the scheduler says when each starts."""
        return False

    def choose(self) -> int | None:
        """Which paused configuration should run next."""
        return None

    def pop_stopped(self) -> int | None:
        """A configuration that another's result or end has stopped, as happens in HyperBand."""
        return None

    def exploit(self, position: int) -> Exploit | None:
        return None

    def request(self, position: int) -> Allocation | None:
        """What a resized configuration should hold."""
        return None


class FifoScheduler(Scheduler):
    """Lets every trial run to its end."""
