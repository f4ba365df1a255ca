"""The only real executor. It reserves resources on a Ray cluster, and runs attempts on actors."""

import time
from collections.abc import Callable
from concurrent.futures import Future

from guild_raytune.core.allocation import Allocation
from guild_raytune.core.errors import RayError
from guild_raytune.core.events import Ended, Event
from guild_raytune.core.states import StopReason
from guild_raytune.core.text import duration
from guild_raytune.executor.actor_pool import ActorPool
from guild_raytune.executor.cluster import Cluster, Reservation
from guild_raytune.runner.job import Job
from guild_raytune.search.trial_state import TrialData

_SILENT_SECONDS = 15  # how long trials are pending before the user is told


class RayExecutor:
    def __init__(
        self,
        cluster: Cluster,
        prepare: "Callable[[TrialData, Allocation], Future[Job | Ended | None]]",
        say_once: Callable[[str], None],
    ) -> None:
        """`prepare` readies a trial's run for its next attempt, on another thread."""
        self._cluster, self._prepare, self._say_once = cluster, prepare, say_once
        self._pool = ActorPool(cluster)
        self._reservations: dict[str, Reservation] = {}
        self._refreshed = self._moved = time.monotonic()

    @property
    def slots(self) -> int:
        return self._cluster.slots

    def start_actors(self, request: Allocation, trials: int) -> None:
        """Starts the first trials' actors early, so that they come up while Tune is imported."""
        if reservation := self._cluster.predict(request):
            for _ in range(0, min(trials, self.slots), reservation.per_actor):
                self._pool.start_actor(reservation)

    def reserve(self, trial_id: str, request: Allocation, group: int | None) -> Allocation | None:
        if not (reservation := self._cluster.reserve(trial_id, request, group)):
            return None
        self._reservations[trial_id] = reservation
        return reservation.allocation

    def start(self, trial: TrialData) -> None:
        reservation = self._reservations[trial.id]
        self._pool.submit(trial.id, reservation, self._prepare(trial, reservation.allocation))

    def stop(self, trial_id: str, reason: StopReason) -> None:
        self._pool.stop(trial_id, reason)

    def release(self, trial_id: str) -> None:
        del self._reservations[trial_id]
        self._cluster.release(trial_id)

    def poll(self) -> list[tuple[str, list[Event]]]:
        if (now := time.monotonic()) - self._refreshed >= 1:
            self._refreshed = now
            self._cluster.refresh()
            self._check_progress(now)
        return self._pool.poll()

    def _check_progress(self, now: float) -> None:
        if not self._pool.is_stalled:
            self._moved = now
        elif now - self._moved > self._cluster.max_pending_seconds:
            raise RayError(
                f"no trial could start for {duration(now - self._moved)}: Ray has no free "
                "resources for one. Free some, or ask for fewer with cpus-per-trial and "
                "gpus-per-trial."
            )
        elif now - self._moved > _SILENT_SECONDS:
            self._say_once("Waiting for Ray to find free resources for a trial")
