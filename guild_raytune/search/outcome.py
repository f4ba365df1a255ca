"""Decides how a trial ended, whether it is a command, a trial of Tune's own, or an imported one."""

import signal
from dataclasses import dataclass

from guild_raytune.core.events import Ended, Fault, State, StopReason

_STATES = {
    StopReason.PRUNE: State.PRUNED,
    StopReason.PAUSE: State.WAITING,
    StopReason.MAX_STEPS: State.COMPLETED,
    StopReason.TIMEOUT: State.TERMINATED,
    StopReason.STOP: State.TERMINATED,
    StopReason.INTERRUPT: State.INTERRUPTED,
}
_MESSAGES = {
    StopReason.TIMEOUT: "ran past trial-timeout",
    StopReason.STOP: "stopped with 'guild stop'",
}


@dataclass(frozen=True)
class Outcome:
    state: State
    message: str = ""
    is_failure: bool = False

    @property
    def is_retried(self) -> bool:
        return self.is_failure and self.state == State.WAITING


def decide(
    ended: Ended,
    failures: int = 0,
    retries: int = 0,
    was_alone: bool = True,
    is_pruned: bool = False,
) -> Outcome:
    """What the end of an attempt makes of its trial.

    `failures` counts the trial's earlier ones. `was_alone` says that no other trial ran during the
    attempt. A trial that `is_pruned` gets no further attempt, whatever ended this one.
    """
    waiting = State.PRUNED if is_pruned else State.WAITING
    if reason := ended.stop_reason:
        state = _STATES[reason]
        return Outcome(waiting if state == State.WAITING else state, _MESSAGES.get(reason, ""))
    if ended.exit_code == 0:
        return Outcome(State.COMPLETED)
    if not ended.fault and -ended.exit_code in (signal.SIGTERM, signal.SIGINT):
        return Outcome(State.TERMINATED, f"was sent {_signal(ended.exit_code)}")
    message = ended.message or (ended.fault.value if ended.fault else _exit(ended.exit_code))
    if ended.fault == Fault.OUT_OF_MEMORY and was_alone:
        return Outcome(State.FAILED, f"{message} with no other trial running", True)
    is_transient = ended.fault in (Fault.OUT_OF_MEMORY, Fault.LOST)
    if is_transient if retries < 0 else failures < retries and ended.fault != Fault.REFUSED:
        return Outcome(waiting, "" if is_pruned else message, True)
    return Outcome(State.FAILED, message, True)


def _exit(code: int) -> str:
    return f"exited with status {code}" if code > 0 else f"was killed by {_signal(code)}"


def _signal(code: int) -> str:
    return signal.Signals(-code).name if -code in list(signal.Signals) else f"signal {-code}"
