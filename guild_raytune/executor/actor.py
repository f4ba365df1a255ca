"""The Ray actor that runs attempts, each on a thread. It never imports the user's code."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

import ray

from guild_raytune.core.events import Ended, Event
from guild_raytune.core.states import StopReason
from guild_raytune.runner.attempt import Attempt
from guild_raytune.runner.event_buffer import Wakeup
from guild_raytune.runner.job import Job

_POLL_SECONDS = 2


@dataclass(frozen=True)
class Location:
    node_id: str
    devices: tuple[str, ...]  # the GPUs that Ray reserved for the actor


class TrialActor:
    def __init__(self) -> None:
        # A cluster marks its workers to be killed first, though it is the trial that fills memory.
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("0")
        self._attempts: dict[str, Attempt] = {}
        self._wakeup = Wakeup()

    def locate(self) -> Location:
        return Location(ray.get_runtime_context().get_node_id(), tuple(map(str, ray.get_gpu_ids())))

    def poll(self, stops: dict[str, StopReason | None], *jobs: Job) -> dict[str, list[Event]]:
        """Waits for events. `stops` names each attempt, and ends with those of the new `jobs`."""
        new = [name for name in stops if name not in self._attempts]
        for name, job in zip(new, jobs, strict=True):
            self._attempts[name] = Attempt(job, self._wakeup)
        for name, stop_reason in stops.items():
            self._attempts[name].acknowledge(stop_reason)
        self._wakeup.wait(_POLL_SECONDS)
        found = {name: events for name, each in self._attempts.items() if (events := each.take())}
        for name in [name for name, events in found.items() if isinstance(events[-1], Ended)]:
            del self._attempts[name]
        return found

    def wake(self) -> None:
        """Ends the poll that waits, so that the next can bring a job or a stop."""
        self._wakeup.send(is_urgent=True)
