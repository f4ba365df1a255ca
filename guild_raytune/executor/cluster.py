"""The Ray cluster on which attempts run: a local one of the search's own, or an existing one."""

from dataclasses import dataclass
from typing import Any, Protocol

from guild_raytune.core.allocation import Allocation
from guild_raytune.runner.job import Job


@dataclass(frozen=True)
class Reservation:
    allocation: Allocation
    cpus: float
    gpus: float = 0
    placement_group: Any = None
    per_actor: int = 1  # attempts at a time; more only where Ray does not account for them

    @property
    def shape(self) -> tuple[Any, ...]:
        """What Ray is asked for. An actor is reused for any later reservation with the same."""
        return self.cpus, self.gpus, self.placement_group


class Cluster(Protocol):
    totals: Allocation
    slots: int  # trials at a time
    max_pending_seconds: float  # how long trials may be pending while none runs
    notices: list[str]

    def connect(self) -> None: ...

    def describe(self) -> dict[str, Any]:
        """The resources, for the record."""

    def predict(self, request: Allocation) -> Reservation | None:
        """What Ray will be asked for, if that is known before the trial is placed."""

    def reserve(self, holder: str, request: Allocation, group: int | None) -> Reservation | None:
        """None if the request must wait for another's release."""

    def release(self, holder: str) -> None: ...

    def deliver(self, job: Job, node_id: str) -> Any:
        """Returns the job as that node runs it, or a Ray reference to it. This may take long."""

    def on_actor_lost(self, node_id: str) -> None:
        return  # a local fork server restarts by itself

    def refresh(self) -> None:
        """Counts the resources again, where nodes come and go."""
        return

    def check(self) -> None:
        """Raises if Ray is gone. It makes no call to Ray, and so cannot hang."""

    def close(self) -> None:
        return  # Ray ends a driver's actors and reservations with the driver
