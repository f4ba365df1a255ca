"""The states of a trial, and the reasons for which an attempt ends."""

import enum


class State(enum.Enum):
    """The state of a trial."""

    STAGED = "staged"
    WAITING = "waiting"  # paused by a scheduler, or to be tried again
    RUNNING = "running"
    INTERRUPTED = "interrupted"  # its search ended first; a restart continues it
    COMPLETED = "completed"
    PRUNED = "pruned"
    FAILED = "failed"
    TERMINATED = "terminated"  # by a person, a signal or `trial-timeout`

    @property
    def final(self) -> bool:
        return self in (State.COMPLETED, State.PRUNED, State.FAILED, State.TERMINATED)


class CutBy(enum.Enum):
    """What ended a trial early through no fault of its own, and by no decision of the scheduler."""

    LIMIT = "limit"  # it ranks with the pruned trials
    OUTSIDE = "outside"  # a signal or a lost worker; a restart goes on with it


class StopReason(enum.Enum):
    """Why an attempt is told to end."""

    PRUNE = "prune"
    PAUSE = "pause"
    MAX_STEPS = "max-steps"
    TIMEOUT = "timeout"
    STOP = "stop"  # `guild stop TRIAL`
    INTERRUPT = "interrupt"  # the whole search is ending
    BUDGET = "budget"  # the same, because it has reached a limit

    @property
    def is_hurried(self) -> bool:
        """Whether someone is waiting for the trial to end."""
        return self in (StopReason.STOP, StopReason.INTERRUPT, StopReason.BUDGET)


class Fault(enum.Enum):
    """The failures that need more than an exit code to tell."""

    OUT_OF_MEMORY = "ran out of memory"
    OUT_OF_SHARED_MEMORY = "ran out of shared memory"
    SIGNALLED = "was sent a signal"  # that asks it to end, and not by the search
    LOST = "lost its Ray worker"
    REFUSED = "refused its flags"  # as every trial of this search would
    DELETED = "was deleted while it waited"
    CHECKPOINT_GONE = "has lost its checkpoint"  # a person deleted it, or the trial to be copied
    CANNOT_RESUME = "cannot go on from where it was"


MEMORY_FAULTS = (Fault.OUT_OF_MEMORY, Fault.OUT_OF_SHARED_MEMORY)


class Reset(enum.Enum):
    """What an attempt does without, since the one before could not start with it."""

    FILES = "files"  # those that the script wrote
    ALL = "all"  # those, and the checkpoint
