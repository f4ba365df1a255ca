"""What the controller needs of whatever runs its attempts. No method may take long."""

from typing import Protocol

from guild_raytune.core.allocation import Allocation
from guild_raytune.core.events import Event
from guild_raytune.core.states import StopReason
from guild_raytune.search.trial_state import TrialData


class Executor(Protocol):
    @property
    def slots(self) -> int:
        """How many trials may run at a time. It can change."""

    def reserve(self, trial_id: str, request: Allocation, group: int | None) -> Allocation | None:
        """None if the request must wait for a release. `group` is the device of `gpu-by`."""

    def start(self, trial: TrialData) -> None:
        """Begins an attempt in the trial's reservation. Its last event is always `Ended`."""

    def stop(self, trial_id: str, reason: StopReason) -> None: ...

    def poll(self) -> list[tuple[str, list[Event]]]:
        """Waits briefly for events, and returns them with the ids of their trials.

        A call acknowledges the events that the last one returned. So a trial that waits for the
        scheduler's decision goes on now, unless it has been stopped.
        """

    def release(self, trial_id: str) -> None: ...
