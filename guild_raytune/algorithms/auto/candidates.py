"""Draws the points among which the searcher chooses."""

import numpy as np

from guild_raytune.algorithms.auto.encoding import Encoding
from guild_raytune.algorithms.curves import Array
from guild_raytune.plan.space import Space

CANDIDATES = 100  # in each draw
_FROM_SPACE = 4  # where `where` allows none of those


class Candidates:
    """They lie within the encoding's bounds for these leaders, and `where` allows them."""

    def __init__(
        self, space: Space, encoding: Encoding, leaders: Array, rng: np.random.Generator
    ) -> None:
        self._space, self._encoding, self._rng = space, encoding, rng
        self.bounds = encoding.bounds(leaders)

    def anywhere(self) -> Array:
        """There is at least one."""
        found = self._allowed(self._rng.uniform(*self.bounds, (CANDIDATES, self._encoding.size)))
        if len(found):
            return found
        drawn = (self._space.sample(f"{self._rng.random()}", 1) for _ in range(_FROM_SPACE))
        return np.array([self._encoding.point(each) for each in drawn])

    def near(self, centres: Array, spread: float) -> Array:
        """Each has about half of the coordinates of one centre."""
        points = centres[self._rng.integers(len(centres), size=CANDIDATES)]
        is_moved = self._rng.random(points.shape) < max(0.5, 1 / self._encoding.size)
        moves = is_moved * self._rng.normal(0, spread, points.shape)
        return self._allowed(np.clip(points + moves, *self.bounds))

    def _allowed(self, points: Array) -> Array:
        if not self._space.where:
            return points
        return points[[self._space.allows(self._encoding.flags(each)) for each in points]]
