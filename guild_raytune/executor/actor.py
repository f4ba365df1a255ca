"""The Ray actor that runs one attempt after another. It never imports the user's code."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

import ray

from guild_raytune.core.events import Event, StopReason
from guild_raytune.runner.attempt import Attempt
from guild_raytune.runner.job import Job


@dataclass(frozen=True)
class Location:
    node_id: str
    devices: tuple[str, ...]  # the GPUs that Ray reserved for the actor


class TrialActor:
    def __init__(self) -> None:
        # A cluster marks its workers to be killed first, though it is the trial that fills memory.
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("0")

    def locate(self) -> Location:
        return Location(ray.get_runtime_context().get_node_id(), tuple(map(str, ray.get_gpu_ids())))

    def start(self, job: Job, seconds: float) -> list[Event]:
        self._attempt = Attempt(job)
        return self.poll(None, seconds)

    def poll(self, stop_reason: StopReason | None, seconds: float) -> list[Event]:
        return self._attempt.poll(stop_reason, seconds)
