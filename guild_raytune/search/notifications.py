"""What the controller tells its listeners. A listener runs on its loop, so it must be quick."""

from collections.abc import Callable
from dataclasses import dataclass

from guild_raytune.core.allocation import Allocation
from guild_raytune.core.events import Ended, Event
from guild_raytune.core.rule import Rule
from guild_raytune.search.outcome import Outcome
from guild_raytune.search.trial_state import TrialData


@dataclass(frozen=True)
class TrialCreated:
    trial: TrialData


@dataclass(frozen=True)
class EventReceived:
    trial: TrialData  # as the event has left it
    event: Event


@dataclass(frozen=True)
class TrialContinued:
    """A later attempt is about to start from the trial's last checkpoint."""

    trial: TrialData
    allocation: Allocation


@dataclass(frozen=True)
class AttemptEnded:
    """Also sent for a trial that is pruned while no attempt runs."""

    trial: TrialData
    ended: Ended
    outcome: Outcome
    others: int = 0  # trials that still run


@dataclass(frozen=True)
class FlagsChanged:
    trial: TrialData
    cloned: TrialData | None = None  # the trial whose checkpoint it takes


@dataclass(frozen=True)
class ConfigurationEnded:
    trials: list[TrialData]
    value: float | None  # by which it is ranked


@dataclass(frozen=True)
class TrialEnded:
    """It has its final state."""

    trial: TrialData
    value: float | None  # of its configuration, once that can be ranked
    is_best: bool


@dataclass(frozen=True)
class RuleChanged:
    """All trials now get their value by this rule."""

    rule: Rule


@dataclass(frozen=True)
class TrialDiscarded:
    """It leaves no run behind."""

    trial: TrialData


@dataclass(frozen=True)
class Notice:
    """A line for the user, who needs it only once."""

    text: str


@dataclass(frozen=True)
class Tick:
    """Sent about ten times a second."""

    running: list[TrialData]
    best: float | None


Notification = (
    TrialCreated
    | EventReceived
    | TrialContinued
    | AttemptEnded
    | FlagsChanged
    | ConfigurationEnded
    | TrialEnded
    | RuleChanged
    | TrialDiscarded
    | Notice
    | Tick
)
Listener = Callable[[Notification], None]
