"""Where a search's trials run: on a Ray of its own on this machine, or on a cluster."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Protocol

from guild_raytune.events import Allocation
from guild_raytune.trial.job import Job


@dataclass(frozen=True)
class Booking:
    allocation: Allocation
    cpus: float
    gpus: float = 0
    placement_group: Any = None

    @property
    def shape(self) -> tuple[Any, ...]:
        """What Ray is asked for. An actor is reused for any later booking with the same."""
        return self.cpus, self.gpus, self.placement_group


class Site(Protocol):
    totals: Allocation
    slots: int  # trials at a time
    patience: float  # seconds for which trials may be pending while none runs
    notices: list[str]

    def connect(self) -> None: ...

    def describe(self) -> dict[str, Any]:
        """The resources, for the record."""

    def book(self, holder: Hashable, request: Allocation, group: int | None) -> Booking | None:
        """None if the request must wait for another's release."""

    def release(self, holder: Hashable) -> None: ...

    def deliver(self, job: Job, node_id: str) -> Any:
        """The job as that node runs it, or a Ray reference to it."""

    def forget(self, node_id: str) -> None:
        """Is told that an actor on that node was lost."""

    def refresh(self) -> None:
        """Counts the resources again, since nodes come and go."""

    def check(self) -> None:
        """Raises if Ray is gone. It makes no call to Ray, and so cannot hang."""

    def close(self) -> None: ...
