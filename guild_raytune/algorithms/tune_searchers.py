"""Asks one of Tune's searchers for configurations."""

import itertools
import logging
import warnings
from collections.abc import Iterator
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from guild_raytune.algorithms.searcher import Suggestion
from guild_raytune.core import factories
from guild_raytune.core.events import Flags
from guild_raytune.core.results import Result
from guild_raytune.search.plan import Plan
from guild_raytune.search.space import Choice, Dimension, Normal, Range

_REDRAWS = 1000  # before a point that was tried is run again, as it must be in a small space


class TuneSearcher:
    def __init__(self, plan: Plan, earlier: dict[int, Flags]) -> None:
        self._plan, self._space = plan, plan.space
        # A searcher splits names at dots and slashes, so it knows flags by their position.
        self._keys = {name: f"x{i}" for i, name in enumerate(self._space.dimensions)}
        self._searcher = _searcher(plan, seed=(plan.seed + len(earlier)) % 2**32)
        domains = {self._keys[n]: _domain(d) for n, d in self._space.dimensions.items()}
        objective = plan.objective
        self._has_own_space = not self._searcher.set_search_properties(
            objective.name, objective.mode, domains
        )
        free = (position for position in itertools.count() if position not in earlier)
        self._positions = list(itertools.islice(free, max(0, plan.configurations - len(earlier))))
        self._positions.reverse()
        self._tried = {self._space.key(flags) for flags in earlier.values()}
        self._open: dict[int, str] = {}
        self._names: Iterator[str] = map(str, itertools.count())

    def suggest(self) -> Suggestion | None:
        if not self._positions:
            return None
        position = self._positions[-1]
        if position == 0 and self._space.firsts:
            flags: Flags | None = self._space.sample(self._plan.seed, 0)
        else:
            flags = self._ask(position)
        if flags is None:
            return None
        self._tried.add(self._space.key(flags))
        self._positions.pop()
        return Suggestion(position, self._space.constants | flags)

    def _ask(self, position: int) -> Flags | None:
        name = next(self._names)
        config = self._searcher.suggest(name)
        if config == Searcher.FINISHED:
            self._positions.clear()
            return None
        if config is None:
            return None
        drawn = self._space.sample(self._plan.seed, position)
        if self._has_own_space:
            self._open[position] = name
            return drawn | config
        flags = {n: _decode(d, config[self._keys[n]]) for n, d in self._space.dimensions.items()}
        if self._space.key(flags) in self._tried:
            draws = (self._space.sample(self._plan.seed + n, position) for n in range(_REDRAWS))
            if untried := next((d for d in draws if self._space.key(d) not in self._tried), None):
                self._searcher.on_trial_complete(name, error=True)
                return untried
        self._open[position] = name
        return flags

    def on_end(self, position: int | None, flags: Flags, result: Result | None) -> None:
        if position in self._open:
            metrics = dict(result.metrics) if result else None
            self._searcher.on_trial_complete(self._open.pop(position), metrics, error=not result)
        elif result and (point := self._space.point_of(flags)):
            value = result.metrics[self._plan.objective.name]
            self._tried.add(self._space.key(flags))
            dimensions = self._space.dimensions
            encoded = {self._keys[n]: _encode(dimensions[n], v) for n, v in point.items()}
            try:
                self._searcher.add_evaluated_point(point if self._has_own_space else encoded, value)
            except NotImplementedError:
                return  # it cannot learn from others' points, which are still not repeated


def _searcher(plan: Plan, seed: int) -> Any:
    name = plan.options.searcher
    if name == "optuna":
        import optuna
        from ray.tune.search.optuna import OptunaSearch

        optuna.logging.set_verbosity(logging.ERROR)
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        # The constant liar keeps parallel trials apart.
        return OptunaSearch(sampler=optuna.samplers.TPESampler(seed=seed, constant_liar=True))
    if name == "hyperopt":
        from guild_raytune.compat.ray.hyperopt import ReplayingHyperOptSearch

        return ReplayingHyperOptSearch(n_initial_points=10, random_state_seed=seed)
    return factories.build("searcher", name, Searcher)


def _domain(dimension: Dimension) -> Any:
    """Every searcher handles these few alike; `_decode` gives them their meaning."""
    if isinstance(dimension, Choice):
        return tune.choice(list(range(len(dimension.values))))
    if isinstance(dimension, Normal):
        return tune.uniform(1e-9, 1 - 1e-9)
    if dimension.log:
        return tune.loguniform(dimension.low, dimension.high)
    margin = (dimension.step or dimension.integer) / 2  # so that rounding favours no value
    return tune.uniform(dimension.low - margin, dimension.high + margin)


def _decode(dimension: Dimension, value: Any) -> Any:
    if isinstance(dimension, Choice):
        return dimension.values[int(value)]
    if isinstance(dimension, Normal):
        value = dimension.distribution.inv_cdf(value)
    return dimension.nearest(float(value))


def _encode(dimension: Dimension, value: Any) -> Any:
    if isinstance(dimension, Choice):
        return dimension.values.index(value)
    if isinstance(dimension, Range):
        return float(value)
    return min(max(dimension.distribution.cdf(value), 1e-9), 1 - 1e-9)
