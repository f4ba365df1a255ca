"""The plain data that trials, the controller and the store exchange."""

import enum
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from guild_raytune.core.text import amount

Flags = dict[str, Any]

STDOUT, STDERR = 0, 1  # as Guild numbers them in a run's output index


@dataclass(frozen=True)
class Objective:
    """The scalar that a search minimizes or maximizes."""

    name: str
    maximize: bool = False

    @classmethod
    def parse(cls, text: str) -> "Objective":
        """Reads Guild's notation, in which a leading `-` maximizes."""
        return cls(text.removeprefix("-"), text.startswith("-"))

    def __str__(self) -> str:
        return f"-{self.name}" if self.maximize else self.name

    @property
    def mode(self) -> str:
        return "max" if self.maximize else "min"

    def loss(self, value: float) -> float:
        """The value on a scale where lower is always better."""
        return -value if self.maximize else value


@dataclass(frozen=True)
class Allocation:
    """The CPUs and GPUs that a trial holds. `cpus` and `gpus` are each worker's."""

    cpus: float = 1
    gpus: float = 0
    workers: int = 1
    devices: tuple[str, ...] = ()  # as CUDA_VISIBLE_DEVICES names them
    cores: tuple[int, ...] = ()  # the affinity mask, where trials are pinned

    @property
    def total_cpus(self) -> float:
        return self.cpus * self.workers

    @property
    def total_gpus(self) -> float:
        return self.gpus * self.workers

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus))

    def describe(self) -> str:
        size = f"{amount(self.cpus, 'CPU')} and {amount(self.gpus, 'GPU')}"
        return f"{self.workers} workers of {size}" if self.workers > 1 else size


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


class Rank(enum.IntEnum):
    """Of several sources that give the same name, the one that comes first here is preferred."""

    REPORT = enum.auto()
    FRAMEWORK = enum.auto()
    TRACKER = enum.auto()
    FILES = enum.auto()
    OUTPUT = enum.auto()


class Source(NamedTuple):
    """Where a scalar was read. Each integration defines its own."""

    name: str  # as trial.json stores it
    description: str
    rank: Rank


REPORT = Source("report", "guild_raytune.report", Rank.REPORT)
TENSORBOARD = Source("tensorboard", "TensorBoard files", Rank.FILES)
MEASURED = Source("measured", "the measurements", Rank.REPORT)
OUTPUT = Source("output", "the output", Rank.OUTPUT)


class Example(NamedTuple):
    """A printed line that gave the objective."""

    line: str
    value: float
    series: str | None = None  # its full name there, such as `val/loss`


class Scalar(NamedTuple):
    name: str
    value: float
    time: float
    at: int | None = None  # the script's own step number, if it gave one
    folder: str = ""  # set if it stands in one of the run's own TensorBoard files already
    step: int = 0  # for a report of the objective, its number from 1
    counters: tuple[int, ...] = ()  # for such a step, the script's own, such as epoch and batch


@dataclass(frozen=True)
class Progress:
    """How many steps a trial has reported, and its last and best finite value of the objective."""

    steps: int = 0
    last: float | None = None
    best: float | None = None

    def after(self, scalars: Iterable[Scalar], objective: Objective) -> "Progress":
        steps, last, best = self.steps, self.last, self.best
        for scalar in scalars:
            if scalar.step:
                steps, last = scalar.step, scalar.value
                is_better = best is None or objective.loss(last) < objective.loss(best)
                if is_better and math.isfinite(last):
                    best = last
        return Progress(steps, last, best)


@dataclass(frozen=True)
class Resumed:
    """Where an attempt with no checkpoint has begun: at the start, or where the script itself
    has resumed."""

    progress: Progress = Progress()
    metrics: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Started:
    node: str
    allocation: Allocation
    forked: bool = False
    env: dict[str, str] = field(default_factory=dict)
    uploads: bool = False  # its files are on the node alone, until `Uploaded`


@dataclass(frozen=True)
class Scalars:
    scalars: list[Scalar]


@dataclass(frozen=True)
class SourceChosen:
    """Names the one source that feeds the objective."""

    source: Source
    example: Example | None = None


@dataclass(frozen=True)
class Output:
    """Whole lines of UTF-8."""

    data: bytes
    stream: int
    time: float


@dataclass(frozen=True)
class Checkpointed:
    path: str  # within the run
    step: int
    time: float
    is_ours: bool = False  # an integration saved it, and the script did not ask for it


@dataclass(frozen=True)
class FileChunk:
    """Part of a file, from a node that cannot see the run's folder."""

    path: str  # within the run
    data: bytes
    offset: int
    size: int  # of the whole file
    mode: int
    modified: float


@dataclass(frozen=True)
class FileRemoved:
    """The script has deleted a file on such a node."""

    path: str


@dataclass(frozen=True)
class Uploaded:
    """All the files of an attempt on such a node have been sent."""


@dataclass(frozen=True)
class Finishing:
    """The last step was reported, so pruning the trial would save nothing."""


@dataclass(frozen=True)
class Warned:
    """The plugin found something amiss inside the trial, whose output the user may never read."""

    text: str


@dataclass(frozen=True)
class Ended:
    exit_code: int  # negative for a signal
    stop_reason: StopReason | None = None  # set if it was still running when told to end
    fault: Fault | None = None
    message: str = ""
    overran: bool = False  # it reported steps beyond `max-steps`, which were dropped
    error: str = ""  # why the search cannot go on
    cause: str = ""  # the line of its output that says why it failed
    reset: Reset | None = None  # what it might do better without, since it came no further


Event = (
    Resumed
    | Started
    | Scalars
    | SourceChosen
    | Output
    | Checkpointed
    | FileChunk
    | FileRemoved
    | Uploaded
    | Finishing
    | Warned
    | Ended
)
