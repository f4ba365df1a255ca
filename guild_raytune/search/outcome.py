"""Decides how a trial ended, whether it is a command, a trial of Tune's own, or an imported one."""

import signal
from dataclasses import dataclass, replace

from guild_raytune.core.events import Ended
from guild_raytune.core.states import MEMORY_FAULTS, CutBy, Fault, Reset, State, StopReason
from guild_raytune.core.text import signal_name

FREE_LOSSES = 3  # of its worker between two checkpoints; more may be the trial's own doing
FREE_REFUSALS = 3  # to go on from where it was; a scheduler could otherwise start it for ever


@dataclass(frozen=True)
class Outcome:
    state: State
    message: str = ""
    is_failure: bool = False  # if so, it uses up a retry
    cut_by: CutBy | None = None
    cause: str = ""
    reset: Reset | None = None  # for its next attempt

    @property
    def is_retried(self) -> bool:
        return self.state == State.WAITING and bool(self.message)


_STOPPED = {
    StopReason.PRUNE: Outcome(State.PRUNED),
    StopReason.PAUSE: Outcome(State.WAITING),
    StopReason.MAX_STEPS: Outcome(State.COMPLETED),
    StopReason.TIMEOUT: Outcome(State.TERMINATED, "ran past trial-timeout", cut_by=CutBy.LIMIT),
    StopReason.STOP: Outcome(State.TERMINATED, "stopped with 'guild stop'"),
    StopReason.INTERRUPT: Outcome(State.INTERRUPTED),
    StopReason.BUDGET: Outcome(State.INTERRUPTED, cut_by=CutBy.LIMIT),
}


@dataclass(frozen=True)
class Circumstances:
    """What else bears on the end of an attempt."""

    retries: int = 0
    failures: int = 0  # the trial's earlier ones
    losses: int = 0  # of its worker, since its last checkpoint
    refusals: int = 0
    was_alone: bool = True  # no other trial ran during the attempt
    is_pruned: bool = False  # so it gets no further attempt, whatever ended this one
    is_interrupted: bool = False  # the search was ending, perhaps by the signal that failed it
    is_known_error: bool = False  # it failed so before, when its files cannot have been the cause


def decide(ended: Ended, known: Circumstances | None = None) -> Outcome:
    """What the end of an attempt makes of its trial."""
    known = known or Circumstances()
    outcome = _of_stopped(ended) or _of_exited(ended, known)
    if known.is_pruned and (outcome.state == State.WAITING or outcome.cut_by == CutBy.OUTSIDE):
        return Outcome(State.PRUNED, is_failure=outcome.is_failure)
    return outcome


def _of_stopped(ended: Ended) -> Outcome | None:
    """A signal to every process reaches the one that `guild stop` would signal, too."""
    is_mistaken = ended.stop_reason == StopReason.STOP and ended.fault == Fault.SIGNALLED
    return _STOPPED[ended.stop_reason] if ended.stop_reason and not is_mistaken else None


def _of_exited(ended: Ended, known: Circumstances) -> Outcome:
    fault = ended.fault
    if ended.exit_code == 0 and not fault:
        return Outcome(State.COMPLETED)
    if known.is_interrupted:
        return _STOPPED[StopReason.INTERRUPT]
    message = ended.message or (fault.value if fault else _exit(ended.exit_code))
    if fault == Fault.SIGNALLED:
        return Outcome(State.TERMINATED, message, cut_by=CutBy.OUTSIDE)
    is_free_loss = fault == Fault.LOST and known.losses < FREE_LOSSES
    is_free_refusal = fault == Fault.CANNOT_RESUME and known.refusals < FREE_REFUSALS
    if is_free_loss or is_free_refusal or fault == Fault.CHECKPOINT_GONE:
        return Outcome(State.WAITING, message, reset=ended.reset)
    failed = Outcome(State.FAILED, message, True, cause=ended.cause)
    if fault in MEMORY_FAULTS and known.was_alone:
        return replace(failed, message=f"{message} with no other trial running")
    is_retried = known.failures < known.retries
    if known.retries < 0:
        is_retried = fault in (*MEMORY_FAULTS, Fault.LOST)
    if is_retried and fault != Fault.REFUSED:
        return replace(failed, state=State.WAITING)
    is_killed = not (fault or ended.cause) and ended.exit_code == -signal.SIGKILL
    if is_killed or fault == Fault.LOST:
        return replace(failed, cut_by=CutBy.OUTSIDE)
    if ended.reset and not (fault or known.is_known_error):  # last, since it may repeat work
        return Outcome(State.WAITING, message, cause=ended.cause, reset=ended.reset)
    return failed


def _exit(code: int) -> str:
    return f"exited with status {code}" if code > 0 else f"was killed by {signal_name(-code)}"
