"""The Ray actors that run a search's attempts, and the calls that are out to them."""

import contextlib
import functools
import queue
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import ray

from guild_raytune.core.errors import RayError, RayTuneError
from guild_raytune.core.events import STDERR, Ended, Event, Output
from guild_raytune.core.states import Fault, StopReason
from guild_raytune.executor.actor import Location, TrialActor
from guild_raytune.executor.cluster import Cluster, Reservation
from guild_raytune.runner.job import Job

_WAIT_SECONDS = 0.1
_IDLE_SECONDS = 2
_FAILED_STARTS = 5

Batch = tuple[str, list[Event]]


@dataclass(eq=False)
class _Attempt:
    trial_id: str
    reservation: Reservation
    job: Job | None = None  # once its run is prepared
    actor: "_Actor | None" = None
    delivered: Any = None  # the job as its node runs it, until the actor has it
    stop_reason: StopReason | None = None


@dataclass(eq=False)
class _Actor:
    handle: Any
    reservation: Reservation
    idle_since: float
    location: Location | None = None
    attempts: list[_Attempt] = field(default_factory=list)
    told: dict[str, StopReason | None] = field(default_factory=dict)  # `stops` of its last poll
    is_called: bool = False
    is_woken: bool = False


class ActorPool:
    """Whatever finishes on another thread is put in one queue, and handled by `poll`."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._class: Any = ray.remote(TrialActor)
        self._attempts: dict[str, _Attempt] = {}
        self._actors: list[_Actor] = []  # those that are starting too
        self._finished: queue.SimpleQueue[Callable[[], list[Batch]]] = queue.SimpleQueue()
        self._deliveries = ThreadPoolExecutor(thread_name_prefix="delivery")
        self._failed_starts = 0

    @property
    def is_stalled(self) -> bool:
        """Whether attempts wait for an actor while none runs."""
        ready = [attempt for attempt in self._attempts.values() if attempt.job]
        return bool(ready) and not any(attempt.actor for attempt in ready)

    def submit(
        self, trial_id: str, reservation: Reservation, prepared: "Future[Job | Ended | None]"
    ) -> None:
        attempt = self._attempts[trial_id] = _Attempt(trial_id, reservation)
        self._when_done(prepared, functools.partial(self._on_prepared, attempt))

    def stop(self, trial_id: str, reason: StopReason) -> None:
        if attempt := self._attempts.get(trial_id):
            attempt.stop_reason = reason

    def poll(self) -> list[Batch]:
        """Acknowledges the events that the last call returned, and waits briefly for more."""
        unstarted = [a for a in self._attempts.values() if a.job and a.stop_reason and not a.actor]
        batches = [self._batch(each, [Ended(0, each.stop_reason)]) for each in unstarted]
        self._assign()
        for actor in self._actors:
            self._keep_polling(actor)
        handlers = []
        with contextlib.suppress(queue.Empty):
            handlers.append(self._finished.get(timeout=0 if batches else _WAIT_SECONDS))
        handlers += [self._finished.get() for _ in range(self._finished.qsize())]
        return batches + [batch for handle in handlers for batch in handle()]

    def _keep_polling(self, actor: _Actor) -> None:
        """Jobs and stops travel with a poll, so that none overtakes an acknowledgement."""
        new = [each for each in actor.attempts if each.delivered is not None]
        running = [each for each in actor.attempts if each.trial_id in actor.told]
        stops = {each.trial_id: each.stop_reason for each in running + new}
        if actor.is_called and stops != actor.told and not actor.is_woken:
            actor.is_woken = True
            actor.handle.wake.remote()
        elif stops and not actor.is_called:
            self._call(actor, actor.handle.poll.remote(stops, *(each.delivered for each in new)))
            actor.told, actor.is_woken = stops, False
            for each in new:
                each.delivered = None

    def _when_done(self, future: Future[Any], handle: Callable[[Any], list[Batch]]) -> None:
        future.add_done_callback(lambda done: self._finished.put(lambda: handle(done)))

    def _batch(self, attempt: _Attempt, events: list[Event]) -> Batch:
        if events and isinstance(events[-1], Ended):
            del self._attempts[attempt.trial_id]
            if actor := attempt.actor:
                actor.attempts.remove(attempt)
                actor.told.pop(attempt.trial_id, None)
                actor.idle_since = time.monotonic()
        return attempt.trial_id, events

    def _on_prepared(self, attempt: _Attempt, done: "Future[Job | Ended | None]") -> list[Batch]:
        if isinstance(prepared := done.result(), Job):
            attempt.job = prepared
            return []
        return [self._batch(attempt, [prepared or Ended(0, StopReason.INTERRUPT)])]

    def _assign(self) -> None:
        ready_first = sorted(self._actors, key=lambda actor: actor.location is None)
        room = {each: each.reservation.per_actor - len(each.attempts) for each in ready_first}
        waiting = [attempt for attempt in self._attempts.values() if not attempt.actor]
        for attempt in waiting:
            fitting = (
                a for a in room if room[a] and a.reservation.shape == attempt.reservation.shape
            )
            actor = next(fitting, None) or self.start_actor(attempt.reservation)
            room[actor] = room.get(actor, actor.reservation.per_actor) - 1
            if actor.location and attempt.job:
                self._deliver(attempt, attempt.job, actor, actor.location)
        is_short = any(not attempt.actor and attempt.job for attempt in waiting)
        for actor in [each for each in room if room[each] == each.reservation.per_actor]:
            is_old = time.monotonic() - actor.idle_since > _IDLE_SECONDS
            if actor.reservation.cpus and (is_short or is_old):  # others may need what it holds
                self._stop_actor(actor)

    def _deliver(self, attempt: _Attempt, job: Job, actor: _Actor, location: Location) -> None:
        def on_delivered(done: Future[Any]) -> list[Batch]:
            attempt.delivered = done.result()
            return []

        actor.attempts.append(attempt)
        attempt.actor, devices = actor, location.devices or job.allocation.devices
        placed = replace(job, allocation=replace(job.allocation, devices=devices))
        delivery = self._deliveries.submit(self._cluster.deliver, placed, location.node_id)
        self._when_done(delivery, on_delivered)

    def start_actor(self, reservation: Reservation) -> _Actor:
        options: dict[str, Any] = {"num_cpus": reservation.cpus, "num_gpus": reservation.gpus}
        if group := reservation.placement_group:
            strategies = ray.util.scheduling_strategies
            options["scheduling_strategy"] = strategies.PlacementGroupSchedulingStrategy(group)
        handle = self._class.options(**options, max_concurrency=2).remote()  # `wake` beside `poll`
        self._actors.append(actor := _Actor(handle, reservation, time.monotonic()))
        self._call(actor, handle.locate.remote())
        return actor

    def _stop_actor(self, actor: _Actor) -> None:
        self._actors.remove(actor)
        ray.kill(actor.handle)

    def _call(self, actor: _Actor, call: Any) -> None:
        actor.is_called = True
        self._when_done(call.future(), functools.partial(self._on_answer, actor))

    def _on_answer(self, actor: _Actor, done: Future[Any]) -> list[Batch]:
        if actor not in self._actors:  # it was stopped meanwhile
            return []
        actor.is_called = False
        if error := done.exception():
            return self._on_lost(actor, error)
        if not actor.location:
            actor.location, self._failed_starts = done.result(), 0
            return []
        return [self._batch(self._attempts[name], found) for name, found in done.result().items()]

    def _on_lost(self, actor: _Actor, error: BaseException) -> list[Batch]:
        while isinstance(error, ray.exceptions.RayTaskError):
            error = error.cause
        if isinstance(error, RayTuneError):  # a node can run no trial of this search
            raise RayError(str(error))
        self._cluster.check()
        self._stop_actor(actor)
        if actor.location:
            self._cluster.on_actor_lost(actor.location.node_id)
            return [self._batch(each, _ending(error)) for each in list(actor.attempts)]
        self._failed_starts += 1
        if self._failed_starts >= _FAILED_STARTS:
            raise RayError(f"Ray cannot start a worker for the trials: {error}")
        return []


def _ending(error: BaseException) -> list[Event]:
    if not isinstance(error, ray.exceptions.RayError):
        return [Ended(1, message=f"could not run it: {error!r}")]
    details = Output(f"[raytune] {error}\n".encode(), STDERR, time.time())
    # A cluster's node has a memory monitor, which kills actors.
    if isinstance(error, ray.exceptions.OutOfMemoryError) or "running low on memory" in str(error):
        return [details, Ended(1, fault=Fault.OUT_OF_MEMORY)]
    return [details, Ended(1, fault=Fault.LOST)]
