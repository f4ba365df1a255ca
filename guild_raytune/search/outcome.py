"""Decides what the end of an attempt makes of its trial."""

import signal
from dataclasses import dataclass

from guild_raytune.events import Ended, Fault, Halt, State

_BY_HALT = {
    Halt.PRUNE: State.PRUNED,
    Halt.PAUSE: State.WAITING,
    Halt.MAX_STEPS: State.COMPLETED,
    Halt.TIMEOUT: State.TERMINATED,
    Halt.STOP: State.TERMINATED,
    Halt.INTERRUPT: State.INTERRUPTED,
}
_MESSAGES = {Halt.TIMEOUT: "ran past trial-timeout", Halt.STOP: "stopped with 'guild stop'"}


@dataclass(frozen=True)
class Outcome:
    state: State
    message: str = ""
    is_failure: bool = False  # with WAITING, one that is tried again


def decide(ended: Ended, failures: int, retries: int, was_alone: bool) -> Outcome:
    """`failures` counts the trial's earlier ones."""
    if ended.halt:
        return Outcome(_BY_HALT[ended.halt], _MESSAGES.get(ended.halt, ""))
    if ended.exit_code == 0:
        return Outcome(State.COMPLETED)
    if not ended.fault and -ended.exit_code in (signal.SIGTERM, signal.SIGINT):
        return Outcome(State.TERMINATED, f"was sent {_signal(ended.exit_code)}")
    message = ended.message or (ended.fault.value if ended.fault else _exit(ended.exit_code))
    if ended.fault == Fault.OUT_OF_MEMORY and was_alone:
        return Outcome(State.FAILED, f"{message} with no other trial running", True)
    passing = ended.fault in (Fault.OUT_OF_MEMORY, Fault.LOST)
    again = passing if retries < 0 else failures < retries and ended.fault != Fault.REFUSED
    return Outcome(State.WAITING if again else State.FAILED, message, True)


def _exit(code: int) -> str:
    return f"exited with status {code}" if code > 0 else f"was killed by {_signal(code)}"


def _signal(code: int) -> str:
    return signal.Signals(-code).name if -code in list(signal.Signals) else f"signal {-code}"
