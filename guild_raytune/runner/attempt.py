"""Runs a trial's command once, and stops it when told to."""

import contextlib
import json
import selectors
import shutil
import signal
import socket
import threading
import time
import traceback
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

from guild_raytune.client import received_signals
from guild_raytune.core import data_links, privacy
from guild_raytune.core.events import STDERR, Ended, Event, Started, Warned
from guild_raytune.core.scalars import Rank, Source
from guild_raytune.core.statements import Says
from guild_raytune.core.states import Fault, StopReason
from guild_raytune.core.trial_context import TrialContext
from guild_raytune.flags import outputs
from guild_raytune.runner import shown_command
from guild_raytune.runner.channel import Channel
from guild_raytune.runner.ending import Ending
from guild_raytune.runner.event_buffer import EventBuffer, Wakeup
from guild_raytune.runner.flag_use import FlagUses
from guild_raytune.runner.forkserver_client import Child, log_tail
from guild_raytune.runner.job import Job
from guild_raytune.runner.overwrites import Overwrites
from guild_raytune.runner.pipes import Pipes
from guild_raytune.runner.recording import Recording
from guild_raytune.runner.stop_sequence import StopSequence

_SETTLE_SECONDS, _IDLE_SECONDS, _QUIET_SECONDS = 0.1, 2, 5
_GATHER_SECONDS = 0.001  # waking for each write would cost a fast reporter more than the write


class Attempt:
    """Its own thread reads the trial, so that a busy search does not hold the trial up."""

    def __init__(self, job: Job, wakeup: Wakeup) -> None:
        self._job, self._buffer = job, EventBuffer(wakeup)
        self._ending, self._flag_uses = Ending(job), FlagUses()
        step_mark = job.context.step_mark(job.run_dir) if job.context.claims else None
        self._overwrites = Overwrites(step_mark)
        self._ordered: StopReason | None = None  # these two are set by the actor's thread
        self._acknowledged = 0
        self._stop_sequence = StopSequence(job.wind_down)
        self._awaited_count, self._told_error = 0, ""
        self._is_training = self._has_trained = self._is_finishing = self._has_started = False
        self._has_ranks = False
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
        data_links.remove_all(job.run_dir)  # of an attempt that was killed
        self._recording = recording = Recording(job, self._buffer)
        self._steps = recording.curve.steps
        outputs.make(job.outputs)
        job.project_files.link_into(job.run_dir, job.env)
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
            data_links.remove_all(job.run_dir)
            TrialContext.path(job.run_dir).unlink(missing_ok=True)
            received_signals.path(job.run_dir).unlink(missing_ok=True)
        ended = self._ended()
        if recording.uploader:
            recording.put_each(recording.uploader.rest())
            shutil.rmtree(job.run_dir, ignore_errors=True)
        return ended

    def _follow(self) -> None:
        self._pipes = Pipes(self._child, self._selector, self._print)
        self._selector.register(self._wake, selectors.EVENT_READ, lambda: self._wake.recv(4096))
        self._selector.register(self._child.connection, selectors.EVENT_READ, self._read_supervisor)
        while self._ending.exit_code is None:
            for key, _ in self._selector.select(self._patience):
                key.data()
            self._update()
            time.sleep(_GATHER_SECONDS)
        self._channel.drain()
        self._pipes.drain()
        self._recording.close(self._has_trained)
        self._overwrites.check(self._steps.count, has_ended=True)

    @property
    def _patience(self) -> float:
        """How long the loop may sleep. A trial that has long been silent needs little of it."""
        last_heard = max(self._pipes.written_at, self._recording.files.last_found)
        is_quiet = time.monotonic() - last_heard > _QUIET_SECONDS
        is_ending = self._ordered or self._steps.is_at_limit
        return _IDLE_SECONDS if is_quiet and not is_ending else _SETTLE_SECONDS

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
                self._recording.measurements.finish(message.get("used"))
            else:
                self._has_started, job = True, self._job
                self._recording.measurements.start(job.allocation, message)
                env = privacy.public(job.env, job.secrets)
                started = Started(job.node, job.allocation, message["forked"], env, job.uploads)
                self._recording.put(replace(started, command=shown_command.of(job)))

    def _update(self) -> None:
        now = time.monotonic()
        if now - self._pipes.written_at > _SETTLE_SECONDS:
            self._pipes.settle()
        self._recording.measurements.sample_if_due(now)
        if now >= self._recording.files.next_look:
            self._recording.read_files()
        self._overwrites.check(self._steps.count)
        if self._channel.is_awaited and not self._awaited_count:
            self._awaited_count = self._buffer.count
            self._buffer.hurry()
        if self._ending.exit_code is None:
            self._apply_stop()

    def _apply_stop(self) -> None:
        acknowledged, order = self._acknowledged, self._ordered
        if not order and self._has_had_its_steps():
            order = StopReason.MAX_STEPS
        elif not order and self._error:
            order = StopReason.INTERRUPT
        if order and not self._has_started:  # it still waits for the fork server
            self._ending.before_our_signal()
            self._ending.exit_code = -signal.SIGTERM
        chosen = self._recording.curve.chosen
        is_logging = order == StopReason.PRUNE or self._steps.overran  # so it will log again
        is_tracked = bool(chosen and chosen.source.rank == Rank.TRACKER and is_logging)
        # Only the first rank logs, and its exit alone would crash the others.
        can_be_asked = self._is_training or (is_tracked and not self._has_ranks)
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
        if self._steps.overran:
            return True
        if self._is_finishing or not self._steps.is_at_limit:
            return False
        return self._is_training or (self._has_started and self._stop_sequence.is_wound_down())

    def _print(self, stream: int, lines: str) -> None:
        if lines:
            self._ending.add_output(lines)
            self._recording.add_output(stream, lines)

    @property
    def _error(self) -> str:
        """Why the search cannot go on."""
        return self._told_error or self._overwrites.problem or self._problem

    @property
    def _problem(self) -> str:
        """Why the objective cannot be read."""
        problem = self._recording.curve.problem if self._job.needs_objective else ""
        return problem and self._recording.masked(problem)

    def _receive(self, messages: list[dict[str, Any]]) -> None:
        recording = self._recording
        for message in messages:
            if "metrics" in message:
                self._receive_report(message)
            elif "says" in message:
                if message["says"] == Says.RANKS:  # which must precede what the ranks print
                    self._has_ranks = True
                else:
                    self._pipes.catch_up()
                recording.add_statements(message)
            elif "written" in message:
                self._pipes.catch_up()
                recording.kept_model.add_write(message["written"], time.time(), message["holds"])
            elif "removed" in message:
                recording.kept_model.weights.remove(message["removed"])
            elif "evaluation" in message:
                self._pipes.catch_up()
                weights = recording.kept_model.weights
                weights.add_evaluation(message["evaluation"], message["of"], time.time())
            elif "model" in message:
                recording.add_model(message["model"])
            elif "training" in message:
                self._is_training, self._has_trained = message["training"], True
                recording.curve.expect(Source(*message["source"]))
            elif "expect" in message:
                recording.curve.expect(Source(*message["expect"]))
            elif "resumed" in message:
                self._pipes.catch_up()
                recording.drop_repeated()
            elif "error" in message:
                self._told_error = message["error"]
            elif "flag" in message or "imports_only" in message:
                self._flag_uses.add(message)
            elif "cause" in message:
                self._ending.cause = recording.masked(message["cause"])
            elif "refusal" in message:
                self._ending.refusal = message["refusal"]
            elif "cannot_resume" in message and recording.continuation:
                recording.continuation.refusal = recording.masked(message["cannot_resume"])
            elif "shared" in message:
                self._overwrites.add(message, self._steps.count)
            elif "warning" in message:
                recording.put(Warned(recording.masked(message["warning"])))

    def _receive_report(self, message: dict[str, Any]) -> None:
        if message["checkpoint"]:  # what was printed before it belongs to it
            self._pipes.catch_up()
        self._is_finishing = message["final"]
        self._recording.add_report(message)

    def _ended(self) -> Ended:
        ended = self._ending.event(self._stop_sequence.reason, bool(self._steps.count))
        if error := self._error:
            has_finished = not (ended.exit_code or ended.stop_reason or ended.fault)
            ended = Ended(ended.exit_code, StopReason.INTERRUPT, error=error)
            if error == self._problem:
                ended = replace(ended, is_unread=True, has_finished=has_finished)
        if continuation := self._recording.continuation:
            if self._recording.has_missed_checkpoint and ended.exit_code == 0:
                continuation.refusal = "never came to the training that saved its checkpoint"
            ended = continuation.end(ended, self._steps.count)
            self._buffer.put(*continuation.before(None))
        return replace(ended, overran=self._steps.overran, flag_use=self._flag_uses.found)
