"""A search space: the flags that are fixed, those that are searched, and when each applies."""

import bisect
import graphlib
import itertools
import math
import random
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from guild_raytune.core.errors import UsageError
from guild_raytune.core.text import did_you_mean
from guild_raytune.core.values import Flags
from guild_raytune.plan.around import Around
from guild_raytune.plan.conditions import Condition, names
from guild_raytune.plan.dimensions import Choice, Dimension, Range, is_number
from guild_raytune.plan.notation import parse_dimension
from guild_raytune.plan.where import Where

MOST_LISTED = 100_000  # points, of which each is tested against `where`
_REDRAWS = 20
_MANY_DRAWS = 500
_TRIED_DRAWS, _LEAST_ALLOWED = 50_000, 10  # of them, for `where` to be met often enough
_MOST_BRANCHES = 10_000


@dataclass(frozen=True)
class Space:
    constants: Flags
    dimensions: dict[str, Dimension]
    conditions: tuple[Condition, ...] = ()  # ordered so that a parent comes before its children
    where: Where | None = None

    @classmethod
    def parse(
        cls, flags: Flags, types: Mapping[str, str], conditions: Sequence[Condition] = ()
    ) -> "Space":
        parsed = {n: parse_dimension(n, flags[n], types.get(n)) for n in sorted(flags)}
        return cls(
            {name: flags[name] for name, dimension in parsed.items() if dimension is None},
            {name: dimension for name, dimension in parsed.items() if dimension is not None},
            _in_order(conditions),
        )

    def flags_at(self, point: Flags) -> Flags:
        """A trial's flags: the constants and the point's values, less those that do not apply."""
        flags = self.constants | point
        for each in self.conditions:
            if not (each.parent in flags and each.holds_for(flags[each.parent])):
                flags.pop(each.flag, None)
        return flags

    def allows(self, point: Flags) -> bool:
        return not self.where or self.where.holds_for(self.flags_at(point))

    @cached_property
    def is_met(self) -> bool:
        """Whether `where` leaves points, and enough of them that a draw soon finds one."""
        if not self.where or self._allowed is not None:
            return self.size != 0
        rng = random.Random(0)
        allowed = filter(self.allows, (self._draw(rng) for _ in range(_TRIED_DRAWS)))
        return len(list(itertools.islice(allowed, _LEAST_ALLOWED))) == _LEAST_ALLOWED

    @cached_property
    def branches(self) -> list["Space"]:
        """The same points, as spaces that have no conditions."""
        found = list(itertools.islice(self._branches(), _MOST_BRANCHES + 1))
        if len(found) > _MOST_BRANCHES:
            raise UsageError(
                f"the flags that 'when' depends on have over {_MOST_BRANCHES:,} combinations of "
                "values. Give them fewer."
            )
        return found

    def _branches(self) -> Iterator["Space"]:
        if not self.conditions:
            yield self
            return
        first = self.conditions[0]
        constants, dimensions = dict(self.constants), dict(self.dimensions)
        if parent := dimensions.pop(first.parent, None):
            for value in _values(parent):
                fixed = constants | {first.parent: value}
                yield from Space(fixed, dimensions, self.conditions)._branches()
            return
        if not (first.parent in constants and first.holds_for(constants[first.parent])):
            constants.pop(first.flag, None)
            dimensions.pop(first.flag, None)
        yield from Space(constants, dimensions, self.conditions[1:])._branches()

    @property
    def lists(self) -> dict[str, Sequence[Any]]:
        return {
            name: dimension.values
            for name, dimension in self.dimensions.items()
            if isinstance(dimension, Choice) and dimension.listed
        }

    @property
    def words(self) -> list[str]:
        """The values of its flags that are text."""
        choices = (each.values for each in self.dimensions.values() if isinstance(each, Choice))
        values = itertools.chain(self.constants.values(), *choices)
        return [value for value in values if isinstance(value, str)]

    @property
    def is_grid(self) -> bool:
        return len(self.lists) == len(self.dimensions)

    @property
    def has_around(self) -> bool:
        return any(isinstance(each, Around) for each in self.dimensions.values())

    @cached_property
    def _starts(self) -> list[int] | None:
        """Where each branch begins among all points, and at last their number."""
        sizes = [math.prod(d.size or 0 for d in b.dimensions.values()) for b in self.branches]
        return [0, *itertools.accumulate(sizes)] if all(sizes) else None

    @cached_property
    def _allowed(self) -> list[int] | None:
        """The places of the points that `where` leaves, unless there are too many to test."""
        if not self._starts or self._starts[-1] > MOST_LISTED:
            return None
        return [n for n in range(self._starts[-1]) if self.allows(self._listed_at(n))]

    @property
    def size(self) -> int | None:
        """How many points it has, or None if they cannot be counted, as where it has reals."""
        if self.where:
            return None if self._allowed is None else len(self._allowed)
        return self._starts[-1] if self._starts else None

    def point_at(self, index: int) -> Flags:
        """For a space with a size. A grid is in Guild's order."""
        return self._listed_at(self._allowed[index] if self.where and self._allowed else index)

    def _listed_at(self, index: int) -> Flags:
        assert self._starts
        number = bisect.bisect_right(self._starts, index) - 1
        branch, index = self.branches[number], index - self._starts[number]
        point = dict(branch.constants)
        for name, dimension in reversed(branch.dimensions.items()):
            assert isinstance(dimension, Choice | Range)
            index, place = divmod(index, dimension.size or 1)
            point[name] = dimension.value_at(place)
        return point

    @cached_property
    def grid(self) -> "Space":
        """The space of the flags that were given as lists."""
        return self if self.is_grid else Space({}, {n: self.dimensions[n] for n in self.lists})

    @property
    def firsts(self) -> Flags:
        return {n: dim.first for n, dim in self.dimensions.items() if dim.first is not None}

    def sample(self, seed: int | str, position: int) -> Flags:
        """The same draw for the same seed and position, whatever was drawn before."""
        rng = random.Random(f"{seed}/{position}")
        firsts = self.firsts if position == 0 else {}
        for _ in range(_MANY_DRAWS):
            if self.allows(point := self._draw(rng) | firsts):
                return point
        while not self.allows(point := self._draw(rng)):
            if self.size:
                listed = self.point_at(rng.randrange(self.size))
                return {name: listed.get(name, value) for name, value in point.items()}
        return point

    def _draw(self, rng: random.Random) -> Flags:
        return {name: dimension.sample(rng) for name, dimension in self.dimensions.items()}

    def untried(self, seed: int, position: int, tried: Container[str]) -> Flags | None:
        """The flags of a random point whose key is not among those, or None if none is left."""
        seeds: list[int | str] = [seed, *(f"{seed}/{n}" for n in range(_REDRAWS))]
        drawn = (self.flags_at(self.sample(each, position)) for each in seeds)
        size = self.size or 0
        start = random.Random(f"{seed}/{position}").randrange(size or 1)
        listed = (self.point_at((start + n) % size) for n in range(size))
        return next((f for f in itertools.chain(drawn, listed) if self.key(f) not in tried), None)

    def key(self, flags: Flags) -> str:
        """The same for two configurations that are at the same point."""
        return repr([flags.get(name) for name in self.dimensions])

    def point_of(self, flags: Flags) -> Flags | None:
        """A run's values for the dimensions that apply to it, or None if it lies outside."""
        given = self.flags_at({name: flags.get(name) for name in self.dimensions})
        point = {name: given[name] for name in self.dimensions if name in given}
        is_inside = all(n in flags and flags[n] in self.dimensions[n] for n in point)
        return point if is_inside else None

    def nearest(self, flags: Flags) -> Flags:
        """The values of another search's flags that have a place here, moved into their ranges."""
        point = {}
        for name in self.dimensions.keys() & flags.keys():
            dimension, value = self.dimensions[name], flags[name]
            if isinstance(dimension, Choice) and value in dimension:
                point[name] = dimension.values[dimension.values.index(value)]
            elif is_number(value) and not isinstance(dimension, Choice):
                point[name] = dimension.nearest(value)
            elif is_number(value) and (numbers := list(filter(is_number, _values(dimension)))):
                point[name] = min(numbers, key=lambda number: abs(number - value))
        return point

    def check_conditions(self) -> None:
        known = [*self.constants, *self.dimensions]
        for each in self.conditions:
            if unknown := next((n for n in (each.flag, each.parent) if n not in known), None):
                raise UsageError(
                    f"when names '{unknown}', which is not a flag of this search."
                    f"{did_you_mean(unknown, known)} The flags are: {', '.join(sorted(known))}."
                )
            if not (parent := self.dimensions.get(each.parent)):
                continue
            if not parent.size or parent.size > _MOST_BRANCHES:
                raise UsageError(
                    f"when makes {each.flag} depend on {each.parent}, which takes {parent}. Give "
                    f"{each.parent} a list of values."
                )
            for word in each.values:
                if not any(names(word, value) for value in _values(parent)):
                    raise UsageError(
                        f"when asks for {each.parent}={word}, but {each.parent} is {parent}. Name "
                        "one of those values."
                    )
        for name in {each.flag for each in self.conditions}:
            if not any(name in b.constants or name in b.dimensions for b in self.branches):
                tests = " and ".join(str(each) for each in self.conditions if each.flag == name)
                raise UsageError(
                    f"{name} would never apply, since no trial can have {tests}. Change when, or "
                    "the values of those flags."
                )


def _values(dimension: Dimension) -> Iterator[Any]:
    assert isinstance(dimension, Choice | Range)
    return map(dimension.value_at, range(dimension.size or 0))


def _in_order(conditions: Sequence[Condition]) -> tuple[Condition, ...]:
    graph: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for each in conditions:
        graph.add(each.flag, each.parent)
    try:
        order = list(graph.static_order())
    except graphlib.CycleError as cycle:
        raise UsageError(
            f"when has a cycle: {' depends on '.join(reversed(cycle.args[1]))}. Drop one of these."
        ) from None
    return tuple(sorted(conditions, key=lambda each: order.index(each.flag)))


def sampled_positions(size: int, count: int, seed: int) -> Iterator[int]:
    """`count` of a grid's positions, in order. A larger count keeps those of a smaller one."""
    if count >= size:
        return iter(range(size))
    rng, chosen = random.Random(seed), set[int]()
    while len(chosen) < count:
        chosen.add(rng.randrange(size))
    return iter(sorted(chosen))
