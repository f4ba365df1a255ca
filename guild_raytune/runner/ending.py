"""Gathers what tells how an attempt ended, beyond its exit code."""

from guild_raytune.client import received_signals
from guild_raytune.core import privacy
from guild_raytune.core.events import Ended
from guild_raytune.core.states import Fault, StopReason
from guild_raytune.core.text import signal_name
from guild_raytune.flags import unknown_flag
from guild_raytune.runner import last_error
from guild_raytune.runner.job import Job


class Ending:
    def __init__(self, job: Job) -> None:
        self.exit_code: int | None = None
        self.refusal = ""  # why the script refused its flags
        self.cause = ""  # if a framework has told it
        self.is_lost = False
        self._job, self._output = job, ""
        self._kernel_kills = last_error.kernel_kills()
        self._signal: int | None = None
        self._is_signalled_by_us = False

    def add_output(self, lines: str) -> None:
        self._output = (self._output + lines[-last_error.LOOKBACK :])[-last_error.LOOKBACK :]

    def look_for_signals(self, also: int | None = None) -> None:
        """Once the search has signalled the trial, later signals may be the search's own."""
        if not self._is_signalled_by_us:
            self._signal = self._signal or received_signals.first(self._job.run_dir)
        self._signal = self._signal or also

    def before_our_signal(self) -> None:
        self.look_for_signals()
        self._is_signalled_by_us = True

    def event(self, stop_reason: StopReason | None, has_steps: bool) -> Ended:
        code, job = self.exit_code, self._job
        assert code is not None
        output = privacy.mask(self._output, privacy.secret_values(job.env, job.secrets))
        error = last_error.LastError(code, output, self.cause)
        if code > 0 and not (stop_reason or self.refusal or has_steps):
            self.refusal = unknown_flag.refusal(output[-8192:], job.flags) or ""
        if self.refusal:
            return Ended(code, stop_reason, Fault.REFUSED, self.refusal)
        kernel_killed = last_error.kernel_kills() > self._kernel_kills
        if not stop_reason and (fault := error.memory_fault(kernel_killed)):
            return Ended(code, stop_reason, fault, cause=error.cause)
        signum = self._signal
        if not signum and not self._is_signalled_by_us:
            signum = error.signal
        if signum:
            return Ended(code, stop_reason, Fault.SIGNALLED, f"was sent {signal_name(signum)}")
        return Ended(code, stop_reason, Fault.LOST if self.is_lost else None, cause=error.cause)
