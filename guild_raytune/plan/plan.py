"""Everything that was asked of a search. `guild run` checks it, and stores it with the run."""

import itertools
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from guild_raytune.core.allocation import Allocation
from guild_raytune.core.files import FORMAT, check_format
from guild_raytune.core.objective import Objective
from guild_raytune.core.values import Flags
from guild_raytune.plan import traits
from guild_raytune.plan.goals import Goals
from guild_raytune.plan.notation import parse_dimension
from guild_raytune.plan.options import SETTABLE, Options
from guild_raytune.plan.space import Space
from guild_raytune.plan.where import Where

DEFAULT_TRIALS = 20
DEFAULT_FAILURES = 10
MAX_TRIALS = 100_000
NO_CAP = 10**9  # steps, for the schedulers that want a limit


@dataclass
class Plan:
    """All parts of a search share one. Only `become` alters it, on the controller's loop."""

    flags: Flags  # with their lists and functions
    rows: list[Flags] = field(default_factory=list)  # of batch files, to be laid over the flags
    types: dict[str, str] = field(default_factory=dict)  # of the flags that declare one
    given_objective: str | None = None
    given_options: dict[str, Any] = field(default_factory=dict)
    max_trials: int | None = None
    seed: int = 0
    workers: int = 1
    secrets: list[str] = field(default_factory=list)  # names, from the operation's `env-secrets`
    defaults: Flags = field(default_factory=dict)  # the script's own, of the searched flags
    confirms: str | None = None  # the id of the search whose leaders it runs again
    also_averaged: list[str] = field(default_factory=list)  # the flags that that one averaged over
    unset: Flags = field(default_factory=dict)  # the script's other flags, with defaults or None
    is_changed: bool = False  # whether its space has been another

    def as_data(self) -> dict[str, Any]:
        return {"format": FORMAT} | asdict(self)

    @classmethod
    def load(cls, data: Mapping[str, Any]) -> "Plan":
        """The first releases stored no version with it."""
        check_format("the search's plan", version := data.get("format", 1))
        plan = cls(**{name: value for name, value in data.items() if name != "format"})
        if version == 1:  # its defaults
            plan.given_options = {"rank-by": "last"} | plan.given_options
            if plan.is_open_ended and not plan.searcher.fills_budget:
                plan.max_trials = DEFAULT_TRIALS
        return plan

    @cached_property
    def options(self) -> Options:
        return Options.parse(self.given_options)

    @property
    def searcher(self) -> traits.SearcherTraits:
        return traits.SEARCHERS.get(self.options.searcher, traits.CUSTOM_SEARCHER)

    @property
    def scheduler(self) -> traits.SchedulerTraits:
        return traits.SCHEDULERS.get(self.options.scheduler, traits.CUSTOM_SCHEDULER)

    @property
    def has_custom_algorithm(self) -> bool:
        return self.searcher.is_custom or self.scheduler.is_custom

    @cached_property
    def objective(self) -> Objective:
        return Objective.parse(self.given_objective or "loss")

    @cached_property
    def goals(self) -> Goals:
        o = self.options
        others = [Objective(name) for name in o.also_minimize]
        others += [Objective(name, maximize=True) for name in o.also_maximize]
        return Goals(self.objective, tuple(others), o.require)

    @property
    def needs_objective(self) -> bool:
        o = self.options
        adaptive = (
            self.searcher.adapts or self.scheduler.decides_at != "no step" or o.resize == "best"
        )
        counts = o.max_steps or o.step_budget or o.patience or o.target is not None
        compares = o.average_over or not self.goals.is_plain
        return bool(self.given_objective or adaptive or counts or compares)

    @property
    def max_failures_in_a_row(self) -> int:
        """0 is no limit. A part of a grid may well fail, and its trials then come in a row."""
        if (given := self.options.max_failures_in_a_row) is not None:
            return given
        return 0 if self.grid_size else DEFAULT_FAILURES

    def concurrency(self, slots: int) -> int:
        """How many trials run at a time, where so many fit."""
        return slots if (most := self.options.max_concurrent) is None else min(slots, most)

    def changed(self, settings: Mapping[str, Any]) -> "Plan":
        """With other options, among which `max-trials` counts. None takes one away."""
        options = self.given_options | dict(settings)
        count = options.pop("max-trials", self.max_trials)
        given = {name: value for name, value in options.items() if value is not None}
        return replace(self, given_options=given, max_trials=count)

    def after_set(self, settings: Mapping[str, Any]) -> "Plan":
        """`raytune:set` takes both limits and flags."""
        limits = {name: value for name, value in settings.items() if name in SETTABLE}
        flags = {name: value for name, value in settings.items() if name not in SETTABLE}
        return self.changed(limits).with_flags(self.flags | flags)

    def with_flags(self, flags: Flags) -> "Plan":
        """A flag that was fixed has had that value, whose type its range takes."""
        new = [name for name in flags if canonical(flags[name]) != canonical(self.flags.get(name))]
        if not new:
            return self
        had = {n: v for n, v in self.unset.items() if v is not None}
        had |= {n: v for n, v in self.flags.items() if v is not None or n not in had}
        fixed = {name: had[name] for name in new if name in had and name not in self.searched}
        reals = {name: "float" for name, value in fixed.items() if type(value) is float}
        return replace(
            self,
            flags=flags,
            types=self.types | reals,
            defaults=self.defaults | fixed,
            is_changed=True,
        )

    def become(self, new: "Plan") -> None:
        if new.flags is self.flags:  # a new space would make the algorithms learn anew
            new.spaces = self.spaces
        self.__dict__ = dict(vars(new))

    def in_full(self, flags: Flags) -> Flags:
        """A trial from before a flag was searched has trained with its default."""
        return self.defaults | flags if self.is_changed else flags

    def counts(self, position: int, flags: Flags) -> bool:
        """Whether it is among the planned configurations. A person's own is not, and neither is one
        that a grid has lost."""
        if not (self.is_changed and self.grid_size):
            return position >= 0
        flags, space = self.in_full(flags), self.space
        is_same = all(flags.get(name, value) == value for name, value in space.constants.items())
        is_inside = space.point_of(flags) is not None and space.allows(flags)
        return position >= 0 and is_same and is_inside

    def is_baseline(self, flags: Flags) -> bool:
        """Whether that is the script as it is, by which a search `around` it measures its gain."""
        if not self.space.has_around:
            return False
        flags, own = self.in_full(flags), self.space.flags_at(self.defaults)
        return all(flags.get(name) == own.get(name) for name in self.space.dimensions)

    @property
    def request(self) -> Allocation:
        return Allocation(self.options.cpus_per_trial, self.options.gpus_per_trial, self.workers)

    @property
    def averaged(self) -> list[str]:
        """The flags over whose values a configuration's result is the mean."""
        return [name for name in (self.options.average_over, *self.also_averaged) if name]

    @cached_property
    def members(self) -> list[Flags]:
        """What tells the trials of one configuration apart. Without `average-over` there is one."""
        combinations = itertools.product(*(self.flags[name] for name in self.averaged))
        return [dict(zip(self.averaged, values, strict=True)) for values in combinations]

    @cached_property
    def spaces(self) -> list[Space]:
        """One for each row of the batch files that `where` leaves."""
        flags = {n: v for n, v in self.flags.items() if n not in self.averaged}
        spaces = [
            Space.parse(flags | row, self.types, self.options.when) for row in self.rows or [{}]
        ]
        if not self.options.where:
            return spaces
        for space in spaces:
            space.check_conditions()
        names = {*self.flags, *(name for row in self.rows for name in row)}
        defaults = {n: v for n, v in self.unset.items() if n not in names and v is not None}
        words = {word for each in [Space(defaults, {}), *spaces] for word in each.words}
        where = Where.parse(self.options.where, names, words, defaults)
        spaces = [replace(space, where=where) for space in spaces]
        return [space for space in spaces if space.is_met] or spaces[:1]  # which the rules refuse

    @property
    def space(self) -> Space:
        return self.spaces[0]

    @cached_property
    def searched(self) -> list[str]:
        """The flags that differ between trials."""
        names = {name for space in self.spaces for name in space.dimensions}
        names.update(*self.rows, self.members[0])
        return sorted(names)

    def varied(self, flags: Flags) -> list[str]:
        """The searched flags, and any others to which a searcher or a person gave those values."""
        own = (
            n
            for n in flags
            if n not in self.flags or canonical(flags[n]) != canonical(self.flags[n])
        )
        return sorted({*self.searched, *own})

    @cached_property
    def grid_size(self) -> int | None:
        """How many points its lists and rows make, or None if points are drawn without end."""
        if self.rows or (self.space.is_grid and self.space.size and not self.searcher.adapts):
            return sum(space.grid.size or 0 for space in self.spaces)
        return None

    @property
    def is_open_ended(self) -> bool:
        """Whether a limit ends it, and no number of trials."""
        if self.max_trials or not self.options.has_budget:
            return False
        needs_count = self.grid_size or self.scheduler.pauses or self.searcher.is_custom
        return self.searcher.fills_budget or not needs_count

    @property
    def configurations(self) -> int:
        if self.grid_size is not None:
            asked = self.max_trials or self.grid_size
            return min(asked, self.grid_size) if all(s.is_grid for s in self.spaces) else asked
        most, searcher = MAX_TRIALS // len(self.members), self.searcher
        asked = most if self.is_open_ended else self.max_trials or DEFAULT_TRIALS
        # A searcher from a factory may have a space of its own.
        runs_out = searcher.fills_budget or self.is_open_ended
        runs_out |= self.space.is_grid and not searcher.is_custom
        return min(asked, self.space.size or asked) if runs_out else asked

    @property
    def trials(self) -> int:
        return self.configurations * len(self.members)

    def count_trials(self, known: int, counted: int) -> int:
        """How many there will be, if so many of the known configurations count."""
        return (max(self.configurations, counted) + known - counted) * len(self.members)

    def describe_space(self) -> dict[str, dict[str, Any]]:
        """For each searched flag, its values in words and whether they are on a log scale."""
        described = {}
        for name in self.searched:
            dimension = parse_dimension(name, self.flags.get(name), self.types.get(name))
            in_rows = not dimension or any(name in row for row in self.rows)
            source = f"search {self.confirms[:8]}" if self.confirms else "the batch file"
            text = f"from {source}" if in_rows else str(dimension)
            suffix = ", averaged over" if name in self.averaged else ""
            if tests := [str(each) for each in self.options.when if each.flag == name]:
                suffix = f", when {' and '.join(tests)}"
            described[name] = {"text": text + suffix, "log": getattr(dimension, "log", False)}
        return described

    def gpu_group(self, flags: Flags) -> int | None:
        """Which device `gpu-by` gives to a trial."""
        name = self.options.gpu_by
        return self.flags[name].index(flags[name]) if name else None


def canonical(value: Any) -> str:
    """The same for a value that was stored as JSON and read back."""
    return json.dumps(json.loads(json.dumps(value, default=str)), sort_keys=True)
