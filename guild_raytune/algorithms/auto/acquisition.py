"""Says how much a point is worth trying, from a model of each objective and of the requirements."""

import numpy as np

from guild_raytune.algorithms.auto.finals import Outcomes
from guild_raytune.algorithms.auto.main_flag import MainFlagModel
from guild_raytune.algorithms.auto.model import Model, normal_scores
from guild_raytune.algorithms.curves import Array

_FIRST_RESULTS = 5  # before a model is fitted
_CROWDING = 0.5  # what a point loses that is the same as a running one
_INFEASIBLE = 4  # what it loses for each deviation by which it is expected to miss a requirement
_DIRECTIONS = 48  # in which the hypervolume is measured
_LEADERS = 4


class Acquisition:
    """It keeps its models, so that each fit goes on from the last."""

    def __init__(self, objectives: int, numbers: int, features: int) -> None:
        self._count, self._main_flag = objectives, MainFlagModel(features)
        self._general = [Model(features) for _ in range(numbers)]

    def fit(
        self,
        features: Array,
        expected: list[Outcomes],
        pending: list[int],
        knows_little: bool,
        rng: np.random.Generator,
    ) -> list[int]:
        """`pending` are the rows of trials that tell nothing, such as those that have just started.
        With `knows_little`, the first objective gets the model for few results.

        Returns the rows near which to look, or none if too little is known.
        """
        finals = np.stack([each.finals for each in expected], axis=1)
        finals[pending] = np.nan
        self._models: list[Model | MainFlagModel] = [*self._general]
        if knows_little:
            self._models[0] = self._main_flag
        self._pending, self._scales = features[pending], {}
        for number, column in enumerate(finals.T):
            if len(known := np.flatnonzero(~np.isnan(column))) >= _FIRST_RESULTS:
                scores = normal_scores(column[known])
                self._models[number].fit(features[known], scores, rng)
                self._scales[number] = np.sort(scores), np.sort(column[known])
        if not all(number in self._scales for number in range(self._count)):
            return []
        self._limit, misses = np.inf, np.zeros(len(finals))
        if self._count in self._scales:
            scores, margins = self._scales[self._count]
            met = np.count_nonzero(margins <= expected[-1].bound)
            self._limit = np.inf if met == len(scores) else scores[max(0, met - 1) : met + 1].mean()
            misses = np.maximum(np.nan_to_num(finals[:, -1] - expected[-1].bound, nan=0), 0)
        losses = finals[:, : self._count]
        order = [
            row for row in np.lexsort((losses[:, 0], misses)) if np.isfinite(losses[row]).all()
        ]
        feasible = [row for row in order if not misses[row]] or order
        if self._count == 1 or not order:
            return order[:_LEADERS]
        return [feasible[at] for at in self._measure_front(losses[feasible], rng)]

    def _measure_front(self, losses: Array, rng: np.random.Generator) -> list[int]:
        """Notes how far the front reaches in random directions, and returns who reaches there."""
        ends = losses[losses.argmin(axis=0)].max(axis=0)
        self._corner = np.maximum(ends, np.quantile(losses, 0.75, axis=0))
        spans = np.maximum(self._corner - losses.min(axis=0), 1e-9)
        self._corner += spans / 10
        directions = np.abs(rng.normal(size=(_DIRECTIONS, self._count)))
        self._directions = directions / np.linalg.norm(directions, axis=1)[:, None] * spans
        reach = self._reach(losses)
        self._front = reach.max(axis=0)
        return np.unique(reach.argmax(axis=0)).tolist()

    def _reach(self, losses: Array) -> Array:
        """Distances from the corner, by point and direction. Their powers give the hypervolume."""
        return ((self._corner - losses)[:, None] / self._directions).min(axis=2)

    def cost(self, features: Array, optimism: Array | float) -> Array:
        """Lower is better. `optimism` is in deviations."""
        optimistic = [
            self._optimistic_loss(model, features, optimism)
            for model in self._models[: self._count]
        ]
        cost = optimistic[0] if self._count == 1 else self._front_cost(optimistic)
        return cost + _INFEASIBLE * np.maximum(self.miss(features), 0)

    def miss(self, features: Array) -> Array:
        """Above 0 for those that are expected to miss a requirement, in deviations."""
        if not np.isfinite(self._limit):
            return np.full(len(features), -np.inf)
        return self._models[-1].predict(features)[0] - self._limit

    def nearness(self, features: Array, others: Array) -> Array | float:
        return self._models[0].nearness(features, others)

    def _optimistic_loss(
        self, model: Model | MainFlagModel, features: Array, optimism: Array | float
    ) -> Array:
        mean, deviation = model.predict(features)
        return mean - optimism * deviation + _CROWDING * model.nearness(features, self._pending)

    def _front_cost(self, optimistic: list[Array]) -> Array:
        """The hypervolume that each would add, or else how far it stays behind the front."""
        losses = [_unranked(each, *self._scales[number]) for number, each in enumerate(optimistic)]
        reach = self._reach(np.stack(losses, axis=1))
        gains = np.maximum(reach, 0) ** self._count - self._front**self._count
        added = np.maximum(gains, 0).mean(axis=1)
        return np.where(added > 0, -added / (added.max() or 1), -(reach - self._front).max(axis=1))


def _unranked(optimistic: Array, scores: Array, values: Array) -> Array:
    """Turns normal scores back into values. Beyond the best, the line from the quartile goes on."""
    scores, values = scores[np.isfinite(values)], values[np.isfinite(values)]
    quartile = len(values) // 4
    slope = (values[quartile] - values[0]) / max(scores[quartile] - scores[0], 1e-9)
    return np.interp(optimistic, scores, values) + slope * np.minimum(optimistic - scores[0], 0)
