"""What a search knows of its configurations. The controller writes it, and algorithms read it."""

from array import array
from collections.abc import Mapping
from dataclasses import dataclass, field

from guild_raytune.core.allocation import Allocation
from guild_raytune.core.results import Result
from guild_raytune.core.rule import Rule
from guild_raytune.core.states import State
from guild_raytune.core.values import Flags
from guild_raytune.plan.plan import Plan


@dataclass(eq=False)
class Entry:
    """One configuration. Under `average-over`, its curve is the mean of its trials'."""

    position: int  # negative if a person added it
    flags: Flags
    is_own: bool = True  # or else it comes from another search, and has no position in this one
    state: State = State.RUNNING  # until it gives no more results; TERMINATED if it was cancelled
    curve: "array[float]" = field(default_factory=lambda: array("d"))  # `width` numbers a step
    steps: int = 0
    seconds: float = 0
    final: Result | None = None  # by which it is ranked
    has_checkpoint: bool = False
    is_at_checkpoint: bool = False
    allocation: Allocation | None = None


class History:
    def __init__(self, plan: Plan, earlier: Mapping[int, Flags] | None = None) -> None:
        """`earlier` holds the configurations that a restarted search has, by their positions."""
        self.plan = plan
        self.rule = Rule.given(plan.options.rank_by)
        self.width = len(plan.goals.objectives)
        if plan.goals.requirements:
            self.width += 1
        self.entries: list[Entry] = []
        self.own: dict[int, Entry] = {}
        self.running: dict[int, Entry] = {}
        self.tried: set[str] = set()  # the keys of their points in the space
        self.chosen = 0  # by the searcher
        self._free, self._watchers = 0, list[dict[Entry, None]]()
        for position, flags in (earlier or {}).items():
            self.add(Entry(position, flags))

    @property
    def free_position(self) -> int:
        while self._free in self.own:
            self._free += 1
        return self._free

    def watch(self) -> dict[Entry, None]:
        """An ordered set of all entries. The caller empties it, and each change adds its entry."""
        self._watchers.append(dict.fromkeys(self.entries))
        return self._watchers[-1]

    def _note(self, entry: Entry) -> None:
        for changed in self._watchers:
            changed[entry] = None

    def add(self, entry: Entry) -> Entry:
        self.entries.append(entry)
        self.tried.add(self.plan.space.key(entry.flags))
        if entry.is_own:
            self.own[entry.position] = self.running[entry.position] = entry
        if entry.is_own and entry.position >= 0:
            self.chosen += 1
        self._note(entry)
        return entry

    def numbers(self, result: Result) -> list[float]:
        """The loss of each objective, and then the margin of the requirements if there are any."""
        goals = self.plan.goals
        return [*goals.losses(result.metrics), goals.margin(result.metrics)][: self.width]

    def add_result(self, entry: Entry, result: Result) -> None:
        entry.curve.extend(self.numbers(result))
        entry.steps, entry.seconds = entry.steps + 1, result.seconds
        self._note(entry)

    def copy(self, entry: Entry, source: Entry, steps: int, flags: Flags) -> None:
        """For PBT's clone, which takes the source's curve up to that step."""
        entry.curve, entry.flags = source.curve[: steps * self.width], flags
        entry.steps = min(steps, source.steps)
        self._note(entry)

    def end(self, entry: Entry, state: State, final: Result | None = None) -> None:
        entry.state, entry.final = state, final
        if entry.is_own:
            self.running.pop(entry.position, None)
        self._note(entry)
