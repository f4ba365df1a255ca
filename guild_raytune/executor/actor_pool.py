"""The Ray actors that run a search's attempts, and the calls that are out to them."""

import contextlib
import functools
import queue
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import ray

from guild_raytune.core.errors import RayError, RayTuneError
from guild_raytune.core.events import STDERR, Ended, Event, Fault, Output, StopReason
from guild_raytune.executor.actor import Location, TrialActor
from guild_raytune.executor.cluster import Cluster, Reservation
from guild_raytune.runner.job import Job, Prepared

_WAIT_SECONDS = 0.1
_IDLE_SECONDS = 2
_FAILED_STARTS = 5

Batch = tuple[str, list[Event]]


@dataclass(eq=False)
class _Actor:
    handle: Any
    shape: tuple[Any, ...]
    idle_since: float
    location: Location | None = None
    call: Any = None  # the one that is out


@dataclass(eq=False)
class _Attempt:
    trial_id: str
    reservation: Reservation
    job: Job | None = None  # once its run is prepared
    actor: _Actor | None = None
    stop_reason: StopReason | None = None


class ActorPool:
    """Whatever finishes on another thread is put in one queue, and handled by `poll`."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._class: Any = ray.remote(TrialActor)
        self._attempts: dict[str, _Attempt] = {}
        self._free: list[_Actor] = []  # those that are starting too
        self._finished: queue.SimpleQueue[Callable[[], Batch | None]] = queue.SimpleQueue()
        self._deliveries = ThreadPoolExecutor(thread_name_prefix="delivery")
        self._failed_starts = 0

    @property
    def is_stalled(self) -> bool:
        """Whether attempts wait for an actor while none runs."""
        ready = [attempt for attempt in self._attempts.values() if attempt.job]
        return bool(ready) and not any(attempt.actor for attempt in ready)

    def submit(
        self, trial_id: str, reservation: Reservation, prepared: "Future[Prepared | None]"
    ) -> None:
        attempt = self._attempts[trial_id] = _Attempt(trial_id, reservation)
        self._when_done(prepared, functools.partial(self._on_prepared, attempt))

    def stop(self, trial_id: str, reason: StopReason) -> None:
        if attempt := self._attempts.get(trial_id):
            attempt.stop_reason = reason

    def poll(self) -> list[Batch]:
        """Acknowledges the events that the last call returned, and waits briefly for more."""
        batches = []
        for attempt in list(self._attempts.values()):
            if (actor := attempt.actor) and not actor.call:
                self._call(
                    actor, actor.handle.poll.remote(attempt.stop_reason, self._seconds), attempt
                )
            elif not actor and attempt.job and attempt.stop_reason:
                batches.append(self._batch(attempt, [Ended(0, attempt.stop_reason)]))
        self._assign()
        handlers = []
        with contextlib.suppress(queue.Empty):
            handlers.append(self._finished.get(timeout=0 if batches else _WAIT_SECONDS))
        handlers += [self._finished.get() for _ in range(self._finished.qsize())]
        return batches + [batch for handle in handlers if (batch := handle())]

    @property
    def _seconds(self) -> float:
        """A stop travels with an actor's next poll, so polls are short unless there are many."""
        return min(1.0, max(0.2, len(self._attempts) / 200))

    def _when_done(self, future: Future[Any], handle: Callable[[Any], Batch | None]) -> None:
        future.add_done_callback(lambda done: self._finished.put(lambda: handle(done)))

    def _batch(self, attempt: _Attempt, events: list[Event]) -> Batch:
        if events and isinstance(events[-1], Ended):
            del self._attempts[attempt.trial_id]
        return attempt.trial_id, events

    def _on_prepared(self, attempt: _Attempt, done: "Future[Prepared | None]") -> Batch:
        prepared = done.result() or Prepared([Ended(0, StopReason.INTERRUPT)])
        attempt.job = prepared.job
        return self._batch(attempt, prepared.events)

    def _assign(self) -> None:
        spare = sorted(self._free, key=lambda actor: actor.location is None)
        waiting = [attempt for attempt in self._attempts.values() if not attempt.actor]
        for attempt in waiting:
            if not (
                actor := next((a for a in spare if a.shape == attempt.reservation.shape), None)
            ):
                self.start_actor(attempt.reservation)
                continue
            spare.remove(actor)
            if actor.location and attempt.job:
                self._deliver(attempt, attempt.job, actor, actor.location)
        is_short = any(not attempt.actor and attempt.job for attempt in waiting)
        for actor in spare:  # they hold resources that others may need
            if is_short or time.monotonic() - actor.idle_since > _IDLE_SECONDS:
                self._stop_actor(actor)

    def _deliver(self, attempt: _Attempt, job: Job, actor: _Actor, location: Location) -> None:
        def start(delivered: Future[Any]) -> None:
            self._call(actor, actor.handle.start.remote(delivered.result(), self._seconds), attempt)

        self._free.remove(actor)
        attempt.actor, devices = actor, location.devices or job.allocation.devices
        placed = replace(job, allocation=replace(job.allocation, devices=devices))
        actor.call = self._deliveries.submit(self._cluster.deliver, placed, location.node_id)
        self._when_done(actor.call, start)

    def start_actor(self, reservation: Reservation) -> None:
        options: dict[str, Any] = {"num_cpus": reservation.cpus, "num_gpus": reservation.gpus}
        if group := reservation.placement_group:
            strategies = ray.util.scheduling_strategies
            options["scheduling_strategy"] = strategies.PlacementGroupSchedulingStrategy(group)
        actor = _Actor(self._class.options(**options).remote(), reservation.shape, time.monotonic())
        self._free.append(actor)
        self._call(actor, actor.handle.locate.remote(), None)

    def _stop_actor(self, actor: _Actor) -> None:
        self._free = [other for other in self._free if other is not actor]
        actor.call = None
        ray.kill(actor.handle)

    def _call(self, actor: _Actor, call: Any, attempt: _Attempt | None) -> None:
        actor.call = call
        self._when_done(call.future(), functools.partial(self._on_answer, actor, attempt))

    def _on_answer(
        self, actor: _Actor, attempt: _Attempt | None, done: Future[Any]
    ) -> Batch | None:
        if not actor.call:  # it was stopped meanwhile
            return None
        actor.call = None
        if error := done.exception():
            return self._on_lost(actor, attempt, _root_cause(error))
        if not attempt:
            actor.location, self._failed_starts = done.result(), 0
            return None
        batch = self._batch(attempt, done.result())
        if attempt.trial_id not in self._attempts:
            actor.idle_since = time.monotonic()
            self._free.append(actor)
        return batch

    def _on_lost(
        self, actor: _Actor, attempt: _Attempt | None, error: BaseException
    ) -> Batch | None:
        if isinstance(error, RayTuneError):  # a node can run no trial of this search
            raise RayError(str(error))
        self._cluster.check()
        self._stop_actor(actor)
        if actor.location:
            self._cluster.on_actor_lost(actor.location.node_id)
        if attempt and not isinstance(error, ray.exceptions.RayError):
            return self._batch(attempt, [Ended(1, message=f"could not run it: {error!r}")])
        if attempt:
            details = Output(f"[raytune] {error}\n".encode(), STDERR, time.time())
            fault = Fault.OUT_OF_MEMORY if _is_killed_for_memory(error) else Fault.LOST
            return self._batch(attempt, [details, Ended(1, fault=fault)])
        self._failed_starts += 1
        if self._failed_starts >= _FAILED_STARTS:
            raise RayError(f"Ray cannot start a worker for the trials: {error}")
        return None


def _is_killed_for_memory(error: BaseException) -> bool:
    """By the memory monitor of a cluster's node."""
    is_named = isinstance(error, ray.exceptions.OutOfMemoryError)
    return is_named or "running low on memory" in str(error)


def _root_cause(error: BaseException) -> BaseException:
    while isinstance(error, ray.exceptions.RayTaskError):
        error = error.cause
    return error
