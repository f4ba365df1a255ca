"""The Ray actor that runs one attempt after another. It never imports the user's code."""

from dataclasses import dataclass

import ray

from guild_raytune.events import Event, Halt
from guild_raytune.trial.attempt import Attempt
from guild_raytune.trial.job import Job


@dataclass(frozen=True)
class Location:
    node_id: str
    devices: tuple[str, ...]  # the GPUs that Ray booked for the actor


class TrialActor:
    def locate(self) -> Location:
        return Location(ray.get_runtime_context().get_node_id(), tuple(map(str, ray.get_gpu_ids())))

    def start(self, job: Job, seconds: float) -> list[Event]:
        self._attempt = Attempt(job)
        return self.poll(None, seconds)

    def poll(self, halt: Halt | None, seconds: float) -> list[Event]:
        return self._attempt.poll(halt, seconds)
