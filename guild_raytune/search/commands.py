"""What the controller can be told from outside. It takes commands between two polls."""

from dataclasses import dataclass
from queue import SimpleQueue

from guild_raytune.core.values import Flags


@dataclass(frozen=True)
class Interrupt:
    """End the search, so that a restart can continue it."""


@dataclass(frozen=True)
class Abort:
    """End the search, and raise this error."""

    error: Exception


@dataclass(frozen=True)
class StopTrial:
    """End this running trial for good."""

    trial_id: str


@dataclass(frozen=True)
class Add:
    """Run this configuration next, unless the search has that position already."""

    position: int  # negative, so that it is none of the searcher's
    flags: Flags


Command = Interrupt | Abort | StopTrial | Add
CommandQueue = SimpleQueue[Command]  # any thread, and a signal handler, may put to one
