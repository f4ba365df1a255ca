"""Runs a trial's command once, and turns what it does into events."""

import contextlib
import fcntl
import json
import math
import os
import selectors
import shutil
import signal
import socket
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from guild_raytune.client import received_signals
from guild_raytune.core import privacy
from guild_raytune.core.events import (
    STDERR,
    STDOUT,
    Checkpointed,
    Ended,
    Event,
    Finishing,
    Output,
    Scalars,
    SourceChosen,
    Started,
    Warned,
)
from guild_raytune.core.scalars import OUTPUT, REPORT, TENSORBOARD, Rank, Scalar, Source
from guild_raytune.core.states import Fault, StopReason
from guild_raytune.core.trial_context import TrialContext
from guild_raytune.flags import outputs
from guild_raytune.metrics.measurements import Measurements
from guild_raytune.metrics.router import MetricRouter
from guild_raytune.metrics.sources.printed import Printed
from guild_raytune.metrics.sources.tensorboard import TensorBoardFiles
from guild_raytune.runner.channel import Channel
from guild_raytune.runner.continuation import Continuation
from guild_raytune.runner.ending import Ending
from guild_raytune.runner.event_buffer import EventBuffer, Wakeup
from guild_raytune.runner.file_upload import FileUploader
from guild_raytune.runner.forkserver_client import Child, log_tail
from guild_raytune.runner.job import Job
from guild_raytune.runner.overwrites import Overwrites
from guild_raytune.runner.stop_sequence import StopSequence
from guild_raytune.runner.terminal_filter import TerminalFilter

_SETTLE_SECONDS, _IDLE_SECONDS, _QUIET_SECONDS = 0.1, 2, 5
_GATHER_SECONDS = 0.001  # waking for each write would cost a fast reporter more than the write


class Attempt:
    """Its own thread reads the trial, so that a busy search does not hold the trial up."""

    def __init__(self, job: Job, wakeup: Wakeup) -> None:
        self._job, objective = job, job.context.objective
        self._buffer = EventBuffer(wakeup)
        self._continuation: Continuation | None = None
        self._router = MetricRouter(objective, job.context.steps, job.max_steps, self._place)
        if job.chosen:
            self._router.expect(job.chosen.source, is_settled=True)
        elif job.reports:
            self._router.expect(REPORT)
        series = job.chosen.example.series if job.chosen and job.chosen.example else None
        self._printed = Printed(objective, job.patterns, job.flags, series, job.further)
        self._judged = (objective, *job.further)
        self._uploader = FileUploader(job.run_dir) if job.uploads else None
        self._secrets = privacy.secret_values(job.env, job.secrets)
        self._has_masked = False
        self._terminals = {STDOUT: TerminalFilter(), STDERR: TerminalFilter()}
        self._written_at = time.monotonic()
        self._measurements = Measurements(objective, job.further, job.measured)
        self._ending = Ending(job)
        self._overwrites = Overwrites()
        self._ordered: StopReason | None = None  # these two are set by the actor's thread
        self._acknowledged = 0
        self._stop_sequence = StopSequence(job.wind_down)
        self._awaited_count = 0
        self._is_training = self._is_finishing = self._has_started = False
        self._wake, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        threading.Thread(target=self._run, daemon=True).start()

    def acknowledge(self, stop_reason: StopReason | None) -> None:
        """Says that the scheduler has seen all events that were taken, and what it has decided."""
        if (self._ordered, self._acknowledged) != (stop_reason, self._buffer.taken):
            self._ordered, self._acknowledged = stop_reason, self._buffer.taken
            with contextlib.suppress(BlockingIOError):  # nothing reads it while files are sent back
                self._waker.send(b"\0")

    def take(self) -> list[Event]:
        return self._buffer.take()

    def _run(self) -> None:
        try:
            with selectors.DefaultSelector() as self._selector:
                ended = self._supervise()
        except Exception as error:
            cause = str(error) if isinstance(error, OSError) else traceback.format_exc()
            ended = Ended(1, message=f"could not run the trial: {cause}")
        self._buffer.put(ended)

    def _supervise(self) -> Ended:
        job = self._job
        self._continuation = Continuation(job, job.earlier) if job.earlier else None
        outputs.make(job.outputs)
        self._files = TensorBoardFiles(job.run_dir, self._judged)
        address = str(Path(job.forkserver).with_name(uuid.uuid4().hex[:8]))
        replace(job.context, address=address, allocation=job.allocation).write(job.run_dir)
        received_signals.path(job.run_dir).write_bytes(b"")
        try:
            self._channel = Channel(address, self._selector, self._receive)
            self._child = Child(job)
        except (FileNotFoundError, ConnectionError):
            return Ended(1, fault=Fault.LOST, message="lost the process that starts trials")
        try:
            self._follow()
        finally:
            self._child.close()
            self._channel.close()
            TrialContext.path(job.run_dir).unlink(missing_ok=True)
            received_signals.path(job.run_dir).unlink(missing_ok=True)
        ended = self._ended()
        if self._uploader:
            self._put(self._uploader.rest())
            shutil.rmtree(job.run_dir, ignore_errors=True)
        return ended

    def _place(self, first: Scalar | None) -> int:
        if not self._continuation:
            return self._job.context.steps
        if not (steps := self._continuation.place(first)):
            self._measurements.earlier = {}
        return steps

    def _follow(self) -> None:
        self._pipes = {STDOUT: self._child.stdout, STDERR: self._child.stderr}
        for stream, pipe in self._pipes.items():
            os.set_blocking(pipe, False)
            _enlarge(pipe)
            self._watch(pipe, lambda stream=stream: self._read(stream))
        self._watch(self._wake, lambda: self._wake.recv(4096))
        self._watch(self._child.connection, self._read_supervisor)
        while self._ending.exit_code is None:
            for key, _ in self._selector.select(self._patience):
                key.data()
            self._update()
            time.sleep(_GATHER_SECONDS)
        self._channel.drain()
        for stream, terminal in self._terminals.items():
            while self._read(stream):
                pass
            self._print(stream, terminal.close())
        self._read_files()
        self._add_printed(self._printed.flush())
        self._put(self._router.close())
        self._put(self._measurements.last(self._router))
        self._overwrites.check(math.inf)

    @property
    def _patience(self) -> float:
        """How long the loop may sleep. A trial that has long been silent needs little of it."""
        is_quiet = time.monotonic() - max(self._written_at, self._files.last_found) > _QUIET_SECONDS
        is_ending = self._ordered or self._router.at_max_steps
        return _IDLE_SECONDS if is_quiet and not is_ending else _SETTLE_SECONDS

    def _watch(self, file: Any, callback: Callable[..., object]) -> None:
        self._selector.register(file, selectors.EVENT_READ, callback)

    def _read_supervisor(self) -> None:
        try:
            lines = self._child.connection.recv(4096).splitlines()
        except OSError:
            lines = []
        self._ending.is_lost = not lines
        if not (lines or self._has_started):  # a library may have crashed in the fork
            self._print(STDERR, log_tail(self._job.forkserver))
        for message in map(json.loads, lines or [b'{"exit": -9}']):
            if "exit" in message:
                self._ending.exit_code = message["exit"]
                self._ending.look_for_signals(message.get("signal"))
                self._measurements.finish(message.get("used"))
            else:
                self._has_started, job = True, self._job
                self._measurements.start(job.allocation, message)
                env = privacy.public(job.env, job.secrets)
                self._put([Started(job.node, job.allocation, message["forked"], env, job.uploads)])

    def _update(self) -> None:
        now = time.monotonic()
        if now - self._written_at > _SETTLE_SECONDS:
            self._settle()
        self._measurements.sample_if_due(now)
        if now >= self._files.next_look:
            self._read_files()
        self._add_printed(self._printed.flush(time.time()))
        self._put(self._router.release_if_due(time.time()))
        self._overwrites.check(self._router.steps)
        if self._channel.is_awaited and not self._awaited_count:
            self._awaited_count = self._buffer.count
            self._buffer.hurry()
        if self._ending.exit_code is None:
            self._apply_stop()

    def _apply_stop(self) -> None:
        acknowledged, order = self._acknowledged, self._ordered
        order = order or (StopReason.MAX_STEPS if self._has_had_its_steps() else None)
        order = order or (StopReason.INTERRUPT if self._error else None)
        if order and not self._has_started:  # it still waits for the fork server
            self._ending.before_our_signal()
            self._ending.exit_code = -signal.SIGTERM
        source = self._router.source
        is_logging = order == StopReason.PRUNE or self._router.overran  # so it will log again
        is_tracked = bool(source and source.rank == Rank.TRACKER and is_logging)
        can_be_asked = self._is_training or is_tracked
        if order and self._stop_sequence.order(order, can_be_asked):
            self._channel.ask_to_stop()
        for signum in self._stop_sequence.due_signals():
            self._ending.before_our_signal()
            self._child.signal(signum)
        is_decided = self._channel.is_awaited and acknowledged >= self._awaited_count
        if is_decided and not self._stop_sequence.has_just_signalled:
            self._awaited_count = 0
            self._channel.release()

    def _has_had_its_steps(self) -> bool:
        """A framework can be asked to stop at `max-steps`. Any other script is left to save."""
        if self._router.overran or not self._router.at_max_steps or self._is_finishing:
            return self._router.overran
        return self._is_training or (self._has_started and self._stop_sequence.is_wound_down())

    def _read(self, stream: int) -> bool:
        if stream not in self._pipes:
            return False
        try:
            data = os.read(self._pipes[stream], 1 << 20)
        except BlockingIOError:
            return False
        if not data:
            self._selector.unregister(self._pipes.pop(stream))
        self._written_at = time.monotonic()
        self._print(stream, self._terminals[stream].write(data))
        return bool(data)

    def _settle(self) -> None:
        for stream, terminal in self._terminals.items():
            self._print(stream, terminal.settle())

    def _print(self, stream: int, lines: str) -> None:
        if lines:
            now, masked = time.time(), privacy.mask(lines, self._secrets)
            self._has_masked |= masked != lines
            self._ending.add_output(lines)
            self._put([Output(masked.encode(), stream, now)])
            self._add_printed(list(self._printed.read(lines, now)))

    def _add_printed(self, scalars: list[Scalar]) -> None:
        if self._has_masked:  # they are read from the unmasked lines
            scalars = [each for each in scalars if not self._reveals(each)]
        if scalars:
            self._put(self._router.add(OUTPUT, scalars))

    def _reveals(self, scalar: Scalar) -> bool:
        if scalar.name in self._judged:
            return False
        return privacy.reveals(scalar.name, scalar.value, self._secrets)

    @property
    def _error(self) -> str:
        """A source that cannot be read does no harm if the objective comes from elsewhere."""
        if self._overwrites.problem:
            return self._overwrites.problem
        router, needed = self._router, self._job.needs_objective
        problems = [
            why for name, why in self._files.problems() if router.owner(name) == TENSORBOARD
        ]
        problems += [self._printed.problem] if router.may_feed(OUTPUT) else []
        return privacy.mask(problems[0], self._secrets) if needed and problems else ""

    def _read_files(self) -> None:
        """Guild reads those files itself, so unless they are remote only the judged ones matter."""
        scalars, judged = self._files.read(), self._judged
        if self._uploader:
            kept = (scalar for scalar in scalars if scalar.name in judged or "#" not in scalar.name)
            scalars = (scalar._replace(folder="") for scalar in kept)
        elif not self._job.needs_all_metrics:
            scalars = (scalar for scalar in scalars if scalar.name in judged)
        self._put(self._router.add(TENSORBOARD, scalars))

    def _receive(self, messages: list[dict[str, Any]]) -> None:
        for message in messages:
            if "training" in message:
                self._is_training = message["training"]
                self._router.expect(Source(*message["source"]))
            elif "expect" in message:
                self._router.expect(Source(*message["expect"]))
            elif "refusal" in message:
                self._ending.refusal = message["refusal"]
            elif "cannot_resume" in message and self._continuation:
                self._continuation.refusal = privacy.mask(message["cannot_resume"], self._secrets)
            elif "overwrites" in message:
                self._overwrites.add(message, self._router.steps)
            elif "warning" in message:
                self._put([Warned(privacy.mask(message["warning"], self._secrets))])
            else:
                self._receive_report(message)

    def _receive_report(self, message: dict[str, Any]) -> None:
        when, checkpoint = message["time"], message["checkpoint"]
        if checkpoint:  # what was printed before it belongs to it
            self._read(STDOUT)
            self._read(STDERR)
            self._settle()
            when = time.time()
        objective = self._job.context.objective
        metrics = sorted(message["metrics"].items(), key=lambda item: item[0] != objective)
        scalars = [Scalar(name, value, when, message["at"]) for name, value in metrics]
        source = Source(*message["source"])
        events = self._router.add(source, scalars)
        self._is_finishing = message["final"]
        if self._is_finishing:
            events.append(Finishing())
        if checkpoint and not self._router.overran:
            self._router.begin()
            if self._uploader:
                self._put(self._uploader.checkpoint(checkpoint))
            events += self._measurements.at(when)
            events.append(Checkpointed(checkpoint, self._router.steps, when, source != REPORT))
        self._buffer.put(*self._completed(events))

    def _put(self, events: Iterable[Event]) -> None:
        for event in self._completed(events):
            self._buffer.put(event)

    def _completed(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if self._continuation:
                yield from self._continuation.before(event)
            if isinstance(event, Scalars):
                yield self._measurements.added_to(event)
            elif event == SourceChosen(OUTPUT) and (example := self._printed.example):
                line = privacy.mask(example.line, self._secrets)
                yield SourceChosen(OUTPUT, example._replace(line=line))
            else:
                yield event

    def _ended(self) -> Ended:
        ended = self._ending.event(self._stop_sequence.reason, bool(self._router.steps))
        if error := self._error:
            ended = Ended(ended.exit_code, StopReason.INTERRUPT, error=error)
        if self._continuation:
            ended = self._continuation.end(ended, self._router.steps)
            self._buffer.put(*self._continuation.before(None))
        return replace(ended, overran=self._router.overran)


def _enlarge(pipe: int) -> None:
    try:
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)
    except OSError:
        return  # the user's quota of pipe memory is used up
