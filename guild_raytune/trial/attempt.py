"""Runs a trial's command once, and turns what it does into events."""

import fcntl
import json
import os
import selectors
import shutil
import signal
import socket
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from guild_raytune import privacy
from guild_raytune.events import (
    STDERR,
    STDOUT,
    Checkpointed,
    Ended,
    Event,
    Fault,
    Finishing,
    Halt,
    Output,
    Scalar,
    Source,
    Started,
)
from guild_raytune.files import BRIEFING, own_folder, write_whole
from guild_raytune.trial import faults
from guild_raytune.trial.halting import Halting
from guild_raytune.trial.job import Job
from guild_raytune.trial.launcher import Child
from guild_raytune.trial.outbox import Outbox
from guild_raytune.trial.readings import Readings
from guild_raytune.trial.screen import Screen
from guild_raytune.trial.shipping import Shipper
from guild_raytune.trial.sources.channel import Channel
from guild_raytune.trial.sources.printed import Printed
from guild_raytune.trial.sources.tensorboard import TensorBoardFiles

_SETTLE_SECONDS = 0.1
_GATHER_SECONDS = 0.001  # waking for each write would cost a fast reporter more than the write


class Attempt:
    """Its own thread reads the trial, so that a busy search does not hold the trial up."""

    def __init__(self, job: Job) -> None:
        self._job, objective = job, job.briefing.objective
        self._outbox = Outbox()
        self._readings = Readings(objective, job.briefing.steps, job.max_steps)
        if job.expected:
            self._readings.expect(job.expected)
        self._printed = Printed(objective, job.patterns, job.flags)
        self._files = TensorBoardFiles(job.run_dir, objective)
        self._shipper = Shipper(job.run_dir) if job.ships else None
        self._secrets = privacy.secret_values(job.env, job.secrets)
        self._screens = {STDOUT: Screen(), STDERR: Screen()}
        self._written_at, self._last_output = 0.0, ""
        self._kernel_kills = faults.kernel_kills()
        self._ordered: Halt | None = None  # these two are set by the actor's thread
        self._acknowledged = 0
        self._halting = Halting()
        self._awaited_count = 0
        self._is_fitting = self._is_finishing = self._has_started = False
        self._refusal = ""
        self._exit_code: int | None = None
        self._wake, self._waker = socket.socketpair()
        threading.Thread(target=self._run, daemon=True).start()

    def poll(self, halt: Halt | None, seconds: float) -> list[Event]:
        """The next events. Calling it says that the scheduler has seen all earlier ones."""
        self._ordered, self._acknowledged = halt, self._outbox.taken
        self._waker.send(b"\0")
        return self._outbox.take(seconds)

    def _run(self) -> None:
        try:
            with selectors.DefaultSelector() as self._selector:
                ended = self._supervise()
        except Exception as error:
            cause = str(error) if isinstance(error, OSError) else traceback.format_exc()
            ended = Ended(1, message=f"could not run the trial: {cause}")
        self._outbox.put(ended)

    def _supervise(self) -> Ended:
        job, briefing_file = self._job, own_folder(self._job.run_dir) / BRIEFING
        address = str(Path(job.launcher).with_name(uuid.uuid4().hex[:8]))
        briefing = replace(job.briefing, address=address, allocation=job.allocation)
        write_whole(briefing_file, json.dumps(asdict(briefing)))
        self._channel = Channel(address, self._selector, self._receive)
        cores = job.allocation.cores
        self._child = Child(job.launcher, job.args, job.env, job.run_dir, cores, job.may_fork)
        try:
            self._follow()
        finally:
            self._child.close()
            self._channel.close()
            briefing_file.unlink(missing_ok=True)
        if self._shipper:
            self._put(self._shipper.rest())
            shutil.rmtree(job.run_dir, ignore_errors=True)
        return self._ending()

    def _follow(self) -> None:
        self._pipes = {STDOUT: self._child.stdout, STDERR: self._child.stderr}
        for stream, pipe in self._pipes.items():
            os.set_blocking(pipe, False)
            _enlarge(pipe)
            self._watch(pipe, lambda stream=stream: self._read(stream))
        self._watch(self._wake, lambda: self._wake.recv(4096))
        self._watch(self._child.connection, self._hear_shepherd)
        while self._exit_code is None:
            for key, _ in self._selector.select(_SETTLE_SECONDS):
                key.data()
            self._attend()
            time.sleep(_GATHER_SECONDS)
        self._channel.drain()
        for stream, screen in self._screens.items():
            while self._read(stream):
                pass
            self._print(stream, screen.close())
        self._read_files()
        self._put(self._readings.release())

    def _watch(self, file: Any, callback: Callable[..., object]) -> None:
        self._selector.register(file, selectors.EVENT_READ, callback)

    def _hear_shepherd(self) -> None:
        try:
            lines = self._child.connection.recv(4096).splitlines()
        except OSError:
            lines = []
        for message in map(json.loads, lines or [b'{"exit": -9}']):
            if "exit" in message:
                self._exit_code = message["exit"]
            else:
                self._has_started, job = True, self._job
                env = privacy.public(job.env, job.secrets)
                self._put([Started(job.node, job.allocation, message["forked"], env)])

    def _attend(self) -> None:
        now = time.monotonic()
        if now - self._written_at > _SETTLE_SECONDS:
            self._settle()
        if now >= self._files.next_look:
            self._read_files()
        if self._channel.is_awaited and not self._awaited_count:
            self._awaited_count = self._outbox.count
            self._outbox.hurry()
        if self._exit_code is None:
            self._obey()

    def _obey(self) -> None:
        acknowledged, order = self._acknowledged, self._ordered
        if self._readings.overran or (self._readings.at_max_steps and not self._is_finishing):
            order = order or Halt.MAX_STEPS
        if order and not self._has_started:  # it still waits for the warm process
            self._exit_code = -signal.SIGTERM
        if order and self._halting.order(order, self._is_fitting):
            self._channel.ask_to_stop()
        for signum in self._halting.due_signals():
            self._child.signal(signum)
        is_judged = self._channel.is_awaited and acknowledged >= self._awaited_count
        if is_judged and not self._halting.has_just_signalled:
            self._awaited_count = 0
            self._channel.release()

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
        self._print(stream, self._screens[stream].write(data))
        return bool(data)

    def _settle(self) -> None:
        for stream, screen in self._screens.items():
            self._print(stream, screen.settle())

    def _print(self, stream: int, lines: str) -> None:
        if lines:
            now, masked = time.time(), privacy.mask(lines, self._secrets)
            self._last_output = (self._last_output + lines[-8192:])[-8192:]
            self._put([Output(masked.encode(), stream, now)])
            if scalars := list(self._printed.read(lines, now)):
                self._put(self._readings.add(Source.OUTPUT, scalars))

    def _read_files(self) -> None:
        """Guild reads those files itself, so unless they are remote only the objective matters."""
        scalars = self._files.read()
        if self._shipper:
            scalars = (scalar._replace(folder="") for scalar in scalars if "#" not in scalar.name)
        else:
            scalars = (s for s in scalars if s.name == self._job.briefing.objective)
        self._put(self._readings.add(Source.TENSORBOARD, scalars))

    def _receive(self, messages: list[dict[str, Any]]) -> None:
        for message in messages:
            if "fitting" in message:
                self._is_fitting = message["fitting"]
                self._readings.expect(Source.LIGHTNING)
            elif "refusal" in message:
                self._refusal = message["refusal"]
            else:
                self._receive_report(message)

    def _receive_report(self, message: dict[str, Any]) -> None:
        when, checkpoint = message["time"], message["checkpoint"]
        if checkpoint:  # what was printed before it belongs to it
            self._read(STDOUT)
            self._read(STDERR)
            self._settle()
            when = time.time()
        objective = self._job.briefing.objective
        metrics = sorted(message["metrics"].items(), key=lambda item: item[0] != objective)
        scalars = [Scalar(name, value, when, message["at"]) for name, value in metrics]
        events = self._readings.add(Source[message["source"]], scalars)
        self._is_finishing = message["final"]
        if self._is_finishing:
            events.append(Finishing())
        if checkpoint and not self._readings.overran:
            if self._shipper:
                self._put(self._shipper.checkpoint(checkpoint))
            events.append(Checkpointed(checkpoint, self._readings.steps, when))
        self._outbox.put(*events)

    def _put(self, events: Iterable[Event]) -> None:
        for event in events:
            self._outbox.put(event)

    def _ending(self) -> Ended:
        assert self._exit_code is not None
        code, halt, fault = self._exit_code, self._halting.reason, None
        kernel_killed = faults.kernel_kills() > self._kernel_kills
        if self._refusal:
            fault = Fault.REFUSED
        elif not halt and faults.ran_out_of_memory(code, self._last_output, kernel_killed):
            fault = Fault.OUT_OF_MEMORY
        return Ended(code, halt, fault, self._refusal, self._readings.overran)


def _enlarge(pipe: int) -> None:
    try:
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)
    except OSError:
        return  # the user's quota of pipe memory is used up
