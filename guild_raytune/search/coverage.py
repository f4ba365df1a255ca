"""Whether some trials stand for the whole space, as far as certain flags go."""

import random
from collections.abc import Collection, Sequence
from typing import Any

from guild_raytune.core.values import Flags
from guild_raytune.plan.plan import Plan

_DRAWS, _FEW = 200, 12


class Coverage:
    """It knows the space by a sample, so it need not know each kind of range."""

    def __init__(self, plan: Plan) -> None:
        rng, self._points = random.Random(0), list[Flags]()
        for number in range(1, _DRAWS + 1):
            space = rng.choice(plan.spaces)
            self._points.append(space.flags_at(space.sample(0, number)) | rng.choice(plan.members))

    def _values(self, name: str) -> list[Any]:
        return [point[name] for point in self._points if name in point]

    def is_number(self, name: str) -> bool:
        return all(type(value) in (int, float) for value in self._values(name))

    def is_real(self, name: str) -> bool:
        return self.is_range(name) and any(type(value) is float for value in self._values(name))

    def is_range(self, name: str) -> bool:
        """Whether it has too many numbers to try each."""
        return self.is_number(name) and len(set(self._values(name))) > _FEW

    def has_all(self, tried: Sequence[Flags], names: Collection[str]) -> bool:
        """Whether each combination of those flags' values has been tried."""

        def combinations(points: Sequence[Flags]) -> set[str]:
            return {repr([point.get(name) for name in names]) for point in points}

        return combinations(self._points) <= combinations(tried)

    def has_both_ends(self, tried: Sequence[Flags], name: str) -> bool:
        """Whether values have been tried in the lowest fifth of a range, and in the highest."""
        values, own = sorted(self._values(name)), [each[name] for each in tried if name in each]
        fifth = len(values) // 5
        return bool(own) and min(own) <= values[fifth] and max(own) >= values[-fifth]
