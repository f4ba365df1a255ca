"""What a trial's own processes may know of their attempt. The runner writes it into the run."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from guild_raytune.core.allocation import Allocation
from guild_raytune.core.files import own_folder, write_whole


@dataclass(frozen=True)
class SyncSteps:
    """When a trial waits for the scheduler, so that it ends at the very step it was pruned."""

    at: list[int] = field(default_factory=list)
    seconds: float | None = None  # also at any step this long after the last wait


@dataclass(frozen=True)
class TrialContext:
    address: str = ""  # of the runner's socket
    objective: str = ""
    mode: str = "min"
    steps: int = 0
    sync_steps: SyncSteps = field(default_factory=SyncSteps)
    allocation: Allocation | None = None
    checkpoint: str | None = None
    ranks_by_best: bool = False
    has_new_flags: bool = False  # it is a PBT clone, and other flags led to that checkpoint
    saves_checkpoints: bool = True
    claims: str = ""  # the folder in which trials note the shared files that they write
    watched: dict[str, Any] = field(default_factory=dict)  # flags that may not reach the script

    @staticmethod
    def path(run_dir: Path) -> Path:
        """It exists while a search runs an attempt of that run."""
        return own_folder(run_dir) / "attempt.json"

    def step_mark(self, run_dir: Path) -> Path:
        """It exists once the trial has given a step, and so has begun to train."""
        return Path(self.claims, f"{run_dir.name[:8]}.trains")

    def write(self, run_dir: Path) -> None:
        write_whole(self.path(run_dir), json.dumps(asdict(self)))

    @classmethod
    def read(cls, run_dir: Path) -> "TrialContext":
        data = json.loads(cls.path(run_dir).read_bytes())
        held: dict[str, Any] = {
            n: tuple(v) if isinstance(v, list) else v for n, v in data["allocation"].items()
        }
        nested = {"sync_steps": SyncSteps(**data["sync_steps"]), "allocation": Allocation(**held)}
        return cls(**data | nested)
