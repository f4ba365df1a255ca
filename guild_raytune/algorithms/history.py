"""What a search knows of its configurations. The controller writes it, and algorithms read it."""

from array import array
from collections.abc import Mapping
from dataclasses import dataclass, field

from guild_raytune.core.allocation import Allocation
from guild_raytune.core.results import Result, progress_counts
from guild_raytune.core.rule import Rule
from guild_raytune.core.scalars import FOLD, RANK, TOTAL
from guild_raytune.core.states import State
from guild_raytune.core.values import Flags
from guild_raytune.plan.plan import Plan


@dataclass(eq=False)
class Entry:
    """One configuration. Under `average-over`, its curve is the mean of its trials'."""

    position: int  # negative if a person added it
    flags: Flags
    state: State = State.RUNNING  # until it gives no more results; TERMINATED if it was cancelled
    curve: "array[float]" = field(default_factory=lambda: array("d"))  # `width` numbers a step
    steps: int = 0
    counts: "dict[str, array[float]]" = field(default_factory=dict)  # that go up with each step
    lengths: dict[str, float] = field(default_factory=dict)  # by a counter, if the script says
    seconds: float = 0
    first_seconds: float = 0  # until its first step
    reported_steps: int = 0  # with those that the scheduler has yet to see
    waits: bool = True  # for the scheduler's decisions
    may_start_untrained: bool = False
    is_past_first_fold: bool = False
    has_led: bool = False  # one of its trials has completed no worse than the leader's like one
    final: Result | None = None  # by which it is ranked
    has_checkpoint: bool = False
    is_at_checkpoint: bool = False
    allocation: Allocation | None = None

    @property
    def pace(self) -> float:
        """The seconds of one step."""
        if self.steps < 2:
            return self.seconds
        return (self.seconds - self.first_seconds) / (self.steps - 1)


class History:
    def __init__(self, plan: Plan, known: Mapping[int, Flags] | None = None) -> None:
        """`known` holds the configurations that a restarted search has, by their positions."""
        self.plan = plan
        self.rule = Rule.given(plan.options.rank_by)
        self.width = len(plan.goals.objectives)
        if plan.goals.requirements:
            self.width += 1
        self.entries: list[Entry] = []
        self.own: dict[int, Entry] = {}
        self.running: dict[int, Entry] = {}
        self.tried: set[str] = set()  # the keys of their points in the space
        self.counted = 0  # towards the plan's number of configurations
        self.earlier: History | None = None  # what other searches have found
        self._free, self._watchers = 0, list[dict[Entry, None]]()
        for position, flags in (known or {}).items():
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
        self.own[entry.position] = self.running[entry.position] = entry
        self._place(entry)
        self._note(entry)
        return entry

    def _place(self, entry: Entry) -> None:
        self.tried.add(self.plan.space.key(self.plan.in_full(entry.flags)))
        if self.plan.counts(entry.position, entry.flags):
            self.counted += 1

    def follow_space(self) -> None:
        self.tried, self.counted = set(), 0
        for entry in self.entries:
            self._place(entry)

    def numbers(self, result: Result) -> list[float]:
        """The loss of each objective, and then the margin of the requirements if there are any."""
        goals = self.plan.goals
        return [*goals.losses(result.metrics), goals.margin(result.metrics)][: self.width]

    def add_result(self, entry: Entry, result: Result) -> None:
        entry.curve.extend(self.numbers(result))
        self._count(entry, result)
        entry.steps, entry.seconds = entry.steps + 1, result.seconds
        entry.first_seconds = entry.first_seconds or result.seconds
        entry.reported_steps = max(entry.reported_steps, entry.steps)
        self._note(entry)

    def _count(self, entry: Entry, result: Result) -> None:
        if not (entry.counts or entry.steps == 0):
            return
        counts = progress_counts(result, self.plan.options.progress)
        if not entry.steps:
            entry.counts = {name: array("d") for name in counts}
            own = [name for name, _ in result.counters if name not in (FOLD, RANK)]
            if TOTAL in own:
                entry.lengths = {own[0]: dict(result.counters)[TOTAL]}
        for name, known in list(entry.counts.items()):
            may_stay = bool(self.plan.options.progress) and known and counts.get(name) == known[-1]
            if name in counts and (not known or counts[name] > known[-1] or may_stay):
                known.append(counts[name])
            else:
                del entry.counts[name]

    def copy(self, entry: Entry, source: Entry, steps: int, flags: Flags) -> None:
        """For PBT's clone, which takes the source's curve up to that step."""
        entry.curve, entry.flags = source.curve[: steps * self.width], flags
        entry.steps = entry.reported_steps = min(steps, source.steps)
        entry.counts = {name: counts[:steps] for name, counts in source.counts.items()}
        self._note(entry)

    def end(self, entry: Entry, state: State, final: Result | None = None) -> None:
        entry.state, entry.final = state, final
        self.running.pop(entry.position, None)
        self._note(entry)
