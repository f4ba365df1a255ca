"""The trial's end of the channel to its runner. It runs in the user's process, so it is light."""

import contextlib
import json
import os
import select
import socket
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from guild_raytune.client import received_signals
from guild_raytune.core import metric_names
from guild_raytune.core.scalars import OUTPUT, REPORT, Counters, Rank, Scalar, Source
from guild_raytune.core.statements import Says, Statement
from guild_raytune.core.trial_context import TrialContext

GO, RECEIVED, STOP = b"g", b"r", b"s"
MAX_STEPS = "GUILD_RAYTUNE_MAX_STEPS"  # in the lone re-run of a trainable


class Client:
    """With no search to talk to, it writes scalars into the Guild run itself, if there is one."""

    def __init__(self) -> None:
        self.run_dir = Path(os.environ["RUN_DIR"]) if os.environ.get("RUN_DIR") else None
        self.context = TrialContext()
        self._socket: socket.socket | None = None
        if self.run_dir:
            with contextlib.suppress(OSError):
                context, connection = TrialContext.read(self.run_dir), socket.socket(socket.AF_UNIX)
                connection.connect(context.address)
                self.context, self._socket = context, connection
        self._steps = defaultdict[Source, int](lambda: self.context.steps)
        self._has_own_checkpoints = False
        self.has_framework = self.is_exiting = False
        self.checkpoint = self.context.checkpoint
        self._lock = threading.RLock()
        self._waited_at, self._least_loss = 0.0, float("inf")
        self._told_to_stop = False
        helpers = sys.modules.get("multiprocessing")
        self.is_helper = bool(helpers and helpers.parent_process())  # a pool signals its own

    @property
    def in_search(self) -> bool:
        return self._socket is not None

    def step_of(self, source: Source, metrics: dict[str, float]) -> int:
        """The step that a report of these metrics completes, if its source feeds the objective."""
        is_step = not self.in_search or self.objective_in(metrics) is not None
        return self._steps[source] + is_step

    def objective_in(self, metrics: Mapping[str, float]) -> float | None:
        if (objective := self.context.objective) in metrics:
            return metrics[objective]
        return next((value for name, value in metrics.items() if self.is_objective(name)), None)

    def is_objective(self, name: str) -> bool:
        return metric_names.same(name, self.context.objective)

    def is_new_best(self, metrics: Mapping[str, float]) -> bool:
        """Whether the search ranks by the best step, and those metrics are this attempt's best."""
        if not self.context.ranks_by_best or (value := self.objective_in(metrics)) is None:
            return False
        loss = -value if self.context.mode == "max" else value
        self._least_loss, before = min(self._least_loss, loss), self._least_loss
        return loss < before

    @property
    def may_save(self) -> bool:
        """Whether an integration should save checkpoints. A script's own take their place."""
        is_wanted = self.context.saves_checkpoints and not self._has_own_checkpoints
        return self.in_search and is_wanted

    def checkpoint_beside(self, name: str) -> Path | None:
        """The one to go on from, if a file of that name beside it shows it to be the caller's."""
        if not (self.run_dir and self.context.checkpoint):
            return None
        path = self.run_dir / self.context.checkpoint
        if not path.with_name(name).exists():
            self._has_own_checkpoints = True
            return None
        return path

    def report(
        self,
        source: Source,
        metrics: dict[str, float],
        at: int | None = None,
        checkpoint: str | None = None,
        final: bool = False,
        kept: Statement | None = None,
        counters: Counters = (),
    ) -> None:
        """`kept` is what the script does with this step's model, if it keeps or saves it.
        `counters` are the script's own, and `at` is the number under which Guild shows it."""
        with self._lock:
            before, step = self._steps[source], self.step_of(source, metrics)
            self._steps[source] = step
            self._has_own_checkpoints |= bool(checkpoint) and source == REPORT
            self.checkpoint = checkpoint or self.checkpoint
            if not (self.in_search and self.run_dir):
                self._write(source, metrics, step if at is None else at)
                return
            if not self.is_helper:
                received_signals.record(self.run_dir)
            waits = bool(checkpoint) or (step > before and not final and self._must_wait(step))
            message = {"metrics": metrics, "at": at, "checkpoint": checkpoint, "final": final}
            own = {"kept": kept, "counters": counters}
            self._send_and_wait(waits, source=source, time=time.time(), **message, **own)

    def state(
        self,
        source: Source,
        says: Says,
        evidence: str = "",
        values: Mapping[str, float | None] | None = None,
    ) -> None:
        """Of each metric in `values`, or else of the training. It waits, so that the statement
        keeps its place among the printed lines."""
        if self.in_search:
            with contextlib.suppress(OSError, ValueError):  # the script has closed it
                sys.stdout.flush()
            stated = {"says": says, "evidence": evidence, "values": values or {"": None}}
            self._send_and_wait(True, source=source, **stated)

    def _send_and_wait(self, waits: bool, **message: Any) -> None:
        with self._lock:
            self.send(waits=waits, **message)
            while waits and self._receive() == STOP:
                pass

    @property
    def follows_models(self) -> bool:
        """Whether to watch which model the script keeps. A framework says so by itself."""
        return self.in_search and not self.has_framework and is_first_rank()

    def send_in_order(self, **message: Any) -> None:
        """Waits for the runner alone, so that it keeps its place among the printed lines."""
        with self._lock, contextlib.suppress(OSError):
            self.send(needs_receipt=True, **message)
            while self._receive() == STOP:
                pass

    def note_resumed(self) -> None:
        """All that the attempt has given so far is in the trial's curve already."""
        sys.stdout.flush()
        with self._lock:
            self._steps.clear()
            self._send_and_wait(True, resumed=True)

    def state_ranks(self, count: int) -> None:
        if count > 1:
            self.state(OUTPUT, Says.RANKS, values={"": count})

    def state_missing(self, source: Source, logged: Mapping[Any, Any]) -> None:
        """For a script that gives None for its objective."""
        objective = self.context.objective
        if objective in logged and logged[objective] is None:
            self.state(source, Says.DIVERGED, f"{objective} = None")

    def _must_wait(self, step: int) -> bool:
        sync, now = self.context.sync_steps, time.monotonic()
        due = sync.seconds is not None and now - self._waited_at >= sync.seconds
        return due or step in sync.at

    @contextlib.contextmanager
    def training(self, source: Source) -> Iterator[None]:
        """For an integration that reports from that source, and heeds `should_stop` meanwhile."""
        self.has_framework = True
        self.send(training=True, source=source)
        try:
            yield
        finally:
            self.send(training=False, source=source)

    def warn(self, text: str) -> None:
        """In the trial's output, and once on the search's console."""
        print(f"[raytune] Warning: {text}", file=sys.stderr)
        self.send(warning=text)

    def send(self, **message: Any) -> None:
        if self._socket:
            with self._lock:
                self._socket.sendall(json.dumps(message).encode() + b"\n")

    def _receive(self) -> bytes:
        assert self._socket
        word = self._socket.recv(1)
        if word != RECEIVED:
            self._told_to_stop |= word != GO
            self._waited_at = time.monotonic()
        return word

    def should_stop(self) -> bool:
        """Whether the trial was pruned, or has had its steps."""
        with self._lock:
            if self._socket and select.select([self._socket], [], [], 0)[0]:
                self._receive()
        return self._told_to_stop

    def _write(self, source: Source, metrics: dict[str, float], at: int) -> None:
        """A tracker only repeats what a framework has reported."""
        if self.run_dir and metrics and not (self.has_framework and source.rank == Rank.TRACKER):
            from guild_raytune.core import eventfile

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
