"""The Ray actors that run a search's attempts, and the calls that are out to them."""

import time
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import ray

from guild_raytune.errors import RayError, RayTuneError
from guild_raytune.events import STDERR, Ended, Event, Fault, Halt, Output
from guild_raytune.search.site import Booking, Site
from guild_raytune.trial.actor import Location, TrialActor
from guild_raytune.trial.job import Job

Key = TypeVar("Key", bound=Hashable)

_IDLE_SECONDS = 2
_FAILED_STARTS = 5


@dataclass(eq=False)
class _Actor:
    handle: Any
    shape: tuple[Any, ...]
    location: Location | None = None
    idle_since: float = 0


class Pool(Generic[Key]):
    def __init__(self, site: Site) -> None:
        self._site = site
        self._class: Any = ray.remote(TrialActor)
        self._queue: dict[Key, tuple[Booking, Job]] = {}
        self._free: list[_Actor] = []  # those that are starting too
        self._busy: dict[_Actor, Key] = {}
        self._calls: dict[Any, _Actor] = {}
        self._failed_starts = 0

    @property
    def is_stalled(self) -> bool:
        return bool(self._queue) and not self._busy

    def hire_ahead(self, booking: Booking, count: int) -> None:
        for _ in range(count):
            self._hire(booking)

    def submit(self, key: Key, booking: Booking, job: Job) -> None:
        self._queue[key] = booking, job

    def exchange(self, halts: dict[Key, Halt]) -> list[tuple[Key, list[Event]]]:
        """Acknowledges the events that the last call returned, and waits briefly for more."""
        if cancelled := [key for key in self._queue if key in halts]:
            for key in cancelled:
                del self._queue[key]
            return [(key, [Ended(0, halts[key])]) for key in cancelled]
        # A halt travels with the next poll, so they are short unless there are very many.
        seconds = min(1.0, max(0.2, len(self._busy) / 200))
        called = set(self._calls.values())
        for actor, key in self._busy.items():
            if actor not in called:
                self._calls[actor.handle.poll.remote(halts.get(key), seconds)] = actor
        self._assign(seconds)
        calls = list(self._calls)
        ready, _ = ray.wait(calls, timeout=0.1)
        if ready and len(calls) > 2:
            ready, _ = ray.wait(calls, num_returns=len(calls), timeout=0)
        return [answer for call in ready if (answer := self._answer(call))]

    def _assign(self, seconds: float) -> None:
        spare = sorted(self._free, key=lambda actor: actor.location is None)
        for key, (booking, job) in list(self._queue.items()):
            if not (actor := next((a for a in spare if a.shape == booking.shape), None)):
                self._hire(booking)
                continue
            spare.remove(actor)
            if actor.location:
                devices = actor.location.devices or job.allocation.devices
                placed = replace(job, allocation=replace(job.allocation, devices=devices))
                delivered = self._site.deliver(placed, actor.location.node_id)
                self._calls[actor.handle.start.remote(delivered, seconds)] = actor
                self._free.remove(actor)
                self._busy[actor] = key
                del self._queue[key]
        for actor in spare:  # they hold resources that others may need
            if self._queue or time.monotonic() - actor.idle_since > _IDLE_SECONDS:
                self._dismiss(actor)

    def _hire(self, booking: Booking) -> None:
        wishes: dict[str, Any] = {"num_cpus": booking.cpus, "num_gpus": booking.gpus}
        if booking.placement_group:
            strategies = ray.util.scheduling_strategies
            strategy = strategies.PlacementGroupSchedulingStrategy(booking.placement_group)
            wishes["scheduling_strategy"] = strategy
        handle = self._class.options(**wishes).remote()
        actor = _Actor(handle, booking.shape, idle_since=time.monotonic())
        self._free.append(actor)
        self._calls[actor.handle.locate.remote()] = actor

    def _dismiss(self, actor: _Actor) -> None:
        self._free = [other for other in self._free if other is not actor]
        self._calls = {call: other for call, other in self._calls.items() if other is not actor}
        ray.kill(actor.handle)

    def _answer(self, call: Any) -> tuple[Key, list[Event]] | None:
        actor = self._calls.pop(call)
        try:
            answer = ray.get(call)
        except ray.exceptions.RayError as error:
            return self._lose(actor, _root_cause(error))
        if isinstance(answer, Location):
            actor.location, self._failed_starts = answer, 0
            return None
        key = self._busy[actor]
        if answer and isinstance(answer[-1], Ended):
            del self._busy[actor]
            self._free.append(actor)
            actor.idle_since = time.monotonic()
        return key, answer

    def _lose(self, actor: _Actor, error: Exception) -> tuple[Key, list[Event]] | None:
        if isinstance(error, RayTuneError):  # a node can run no trial of this search
            raise RayError(str(error))
        self._site.check()
        self._dismiss(actor)
        if actor.location:
            self._site.forget(actor.location.node_id)
        if actor in self._busy:
            if not isinstance(error, ray.exceptions.RayError):
                return self._busy.pop(actor), [Ended(1, message=f"could not run it: {error!r}")]
            details = Output(f"[raytune] {error}\n".encode(), STDERR, time.time())
            return self._busy.pop(actor), [details, Ended(1, fault=Fault.LOST)]
        self._failed_starts += 1
        if self._failed_starts >= _FAILED_STARTS:
            raise RayError(f"Ray cannot start a worker for the trials: {error}")
        return None


def _root_cause(error: Exception) -> Exception:
    while isinstance(error, ray.exceptions.RayTaskError):
        error = error.cause
    return error
