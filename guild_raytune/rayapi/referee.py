"""Says what should become of each configuration. It does without Tune, which is slow to import."""

import enum
from dataclasses import dataclass

from guild_raytune.events import Allocation, Flags


class Verdict(enum.Enum):
    GO_ON = enum.auto()
    PAUSE = enum.auto()
    PRUNE = enum.auto()


@dataclass(frozen=True)
class Exploit:
    """PBT wants a configuration to go on from another's checkpoint, with other flags."""

    source: int
    flags: Flags


class Referee:
    """This one lets each run to its end, as `fifo` does. Configurations go by their positions."""

    pauses = False  # if so, it needs the whole population at the start, and checkpoints

    def __init__(self, request: Allocation) -> None:
        self._request = request
        self.pruned: list[int] = []  # by a verdict on another configuration
        self.exploits: dict[int, Exploit] = {}

    def add(self, position: int, flags: Flags) -> None:
        """A configuration was proposed."""

    def resume(self, position: int, allocation: Allocation | None = None) -> None:
        """It starts, or goes on."""

    def saved(self, position: int) -> None:
        """It has a checkpoint."""

    def rewound(self, position: int, step: int, flags: Flags) -> None:
        """It is now a copy, whose next steps are new ones whatever their number."""

    def finish(self, position: int, failed: bool = False) -> None:
        """It has ended."""

    def judge(self, position: int, step: int, value: float, at_checkpoint: bool = False) -> Verdict:
        return Verdict.GO_ON

    def replay(self, position: int, step: int, value: float) -> None:
        """Tells of a step that an earlier scheduler judged. The new verdict is ignored."""
        self.judge(position, step, value)
        if not self.pauses:
            self.resume(position)

    def is_paused(self, position: int) -> bool:
        """Or, where the scheduler says when each one starts, not yet started."""
        return False

    def choose(self) -> int | None:
        """Which paused configuration should run next."""
        return None

    def request(self, position: int) -> Allocation:
        """What the configuration should hold, which resizing changes."""
        return self._request
