"""What an attempt tells the controller, and through it the store."""

from dataclasses import dataclass, field

from guild_raytune.core.allocation import Allocation
from guild_raytune.core.scalars import Example, Progress, Scalar, Source
from guild_raytune.core.states import Fault, Reset, StopReason

STDOUT, STDERR = 0, 1  # as Guild numbers them in a run's output index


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
    command: str = ""  # for people, with its secrets masked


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
    is_model: bool = False  # it holds the model alone, so no attempt can go on from it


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
class FlagUse:
    """What an attempt was seen to do with the value of a searched flag."""

    is_used: bool = False
    is_lost: bool = False  # the script had other values under that name, or its parser skipped it
    instead: tuple[object, ...] = ()  # the first of those other values
    after: tuple[str, ...] = ()  # the flags that it had used by then


@dataclass(frozen=True)
class Ended:
    exit_code: int  # negative for a signal
    stop_reason: StopReason | None = None  # set if it was still running when told to end
    fault: Fault | None = None
    message: str = ""
    overran: bool = False  # it reported steps beyond `max-steps`, which were dropped
    error: str = ""  # why the search cannot go on
    is_unread: bool = False  # that error is that its objective cannot be read
    has_finished: bool = False  # but for that error, it would have completed
    cause: str = ""  # the line of its output that says why it failed
    reset: Reset | None = None  # what it might do better without, since it came no further
    flag_use: dict[str, FlagUse] = field(default_factory=dict)  # of the flags that were seen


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
