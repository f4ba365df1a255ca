"""A scheduler decides whether a configuration goes on. It knows each by its position."""

import enum
from dataclasses import dataclass
from typing import Protocol

from guild_raytune.core.events import Allocation, Flags
from guild_raytune.core.results import Result


class Decision(enum.Enum):
    CONTINUE = enum.auto()
    PAUSE = enum.auto()
    STOP = enum.auto()


@dataclass(frozen=True)
class Exploit:
    """PBT wants a configuration to go on from another's checkpoint, with other flags."""

    source: int
    flags: Flags


class Scheduler(Protocol):
    """A class that inherits from this overrides only what it needs."""

    pauses: bool = False  # if so, it needs the whole population at the start, and checkpoints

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

    def on_end(self, position: int, failed: bool = False) -> None:
        return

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
