"""The trial's end of the channel to its actor. It runs in the user's process, so it stays light."""

import contextlib
import json
import os
import select
import socket
import sys
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from guild_raytune.events import Allocation, Scalar, Source
from guild_raytune.files import BRIEFING, own_folder

GO, STOP = b"g", b"s"
MAX_STEPS = "GUILD_RAYTUNE_MAX_STEPS"  # in the lone re-run of a trainable


@dataclass(frozen=True)
class Holds:
    """When a trial waits for the scheduler, so that it ends at the very step that was judged."""

    at: list[int] = field(default_factory=list)
    seconds: float | None = None  # also at any step this long after the last wait


@dataclass(frozen=True)
class Briefing:
    """What a trial's own process may know of its attempt."""

    address: str = ""
    objective: str = ""
    steps: int = 0
    holds: Holds = field(default_factory=Holds)
    allocation: Allocation | None = None
    checkpoint: str | None = None
    saves_checkpoints: bool = True

    @classmethod
    def read(cls, run_dir: Path) -> "Briefing":
        data = json.loads((own_folder(run_dir) / BRIEFING).read_bytes())
        held: dict[str, Any] = {
            n: tuple(v) if isinstance(v, list) else v for n, v in data["allocation"].items()
        }
        return cls(**data | {"holds": Holds(**data["holds"]), "allocation": Allocation(**held)})


class Client:
    """With no search to talk to, it writes scalars into the Guild run itself, if there is one."""

    def __init__(self) -> None:
        self.run_dir = Path(os.environ["RUN_DIR"]) if os.environ.get("RUN_DIR") else None
        self.briefing = Briefing()
        self._socket: socket.socket | None = None
        if self.run_dir:
            with contextlib.suppress(OSError):
                briefing, connection = Briefing.read(self.run_dir), socket.socket(socket.AF_UNIX)
                connection.connect(briefing.address)
                self.briefing, self._socket = briefing, connection
        self.steps = self.briefing.steps
        self.checkpoint = self.briefing.checkpoint
        self._lock = threading.RLock()
        self._held_at = 0.0
        self._told_to_stop = False

    @property
    def in_search(self) -> bool:
        return self._socket is not None

    def step_of(self, metrics: dict[str, float]) -> int:
        """The step that a report of these metrics completes."""
        return self.steps + (self.briefing.objective in metrics or not self.in_search)

    def report(
        self,
        source: Source,
        metrics: dict[str, float],
        at: int | None = None,
        checkpoint: str | None = None,
        final: bool = False,
    ) -> None:
        with self._lock:
            before, self.steps = self.steps, self.step_of(metrics)
            self.checkpoint = checkpoint or self.checkpoint
            if not self.in_search:
                self._write(metrics, self.steps if at is None else at)
                return
            waits = bool(checkpoint) or (self.steps > before and not final and self._is_held())
            message = {"metrics": metrics, "at": at, "checkpoint": checkpoint, "final": final}
            self.send(source=source.name, time=time.time(), waits=waits, **message)
            while waits and self._receive() == STOP:
                pass

    def _is_held(self) -> bool:
        holds, now = self.briefing.holds, time.monotonic()
        due = holds.seconds is not None and now - self._held_at >= holds.seconds
        return due or self.steps in holds.at

    def send(self, **message: Any) -> None:
        if self._socket:
            with self._lock:
                self._socket.sendall(json.dumps(message).encode() + b"\n")

    def _receive(self) -> bytes:
        assert self._socket
        word = self._socket.recv(1)
        self._told_to_stop |= word != GO
        self._held_at = time.monotonic()
        return word

    def should_stop(self) -> bool:
        """Whether the trial was pruned, or has had its steps."""
        with self._lock:
            if self._socket and select.select([self._socket], [], [], 0)[0]:
                self._receive()
        return self._told_to_stop

    def _write(self, metrics: dict[str, float], at: int) -> None:
        if self.run_dir and metrics:
            from guild_raytune import eventfile

            scalars = [Scalar(name, value, time.time(), at) for name, value in metrics.items()]
            eventfile.append(self.run_dir / ".guild" / eventfile.OURS, scalars)


_clients: dict[int, Client] = {}


def current() -> Client:
    """Each process has its own, since a fork must not share a socket."""
    pid = os.getpid()
    return _clients.get(pid) or _clients.setdefault(pid, Client())


def is_first_rank() -> bool:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return bool(distributed.get_rank() == 0)
    return os.environ.get("LOCAL_RANK", "0") == "0"
