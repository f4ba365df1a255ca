"""Asks one of Tune's searchers for configurations, and tells it what Tune would."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from ray import tune
from ray.tune import search

from guild_raytune.algorithms import domains
from guild_raytune.algorithms.history import Entry, History
from guild_raytune.algorithms.scheduler import Budget
from guild_raytune.algorithms.searcher import Searcher, Suggestion
from guild_raytune.compat.ray import STEP, searchers
from guild_raytune.core import factories, values
from guild_raytune.core.errors import UsageError
from guild_raytune.core.results import Result
from guild_raytune.core.values import Flags
from guild_raytune.plan.dimensions import Choice, Dimension
from guild_raytune.plan.plan import Plan

_REPEAT_INDEX = "__trial_index__"  # which a Repeater adds
_CANNOT_LEARN = "has no add_evaluated_point, so it learns only from the trials that it suggests now"


def as_tune_result(result: Result) -> dict[str, Any]:
    return {"time_total_s": result.seconds, **result.metrics, STEP: result.step}


class TuneSearcher(Searcher):
    def __init__(self, history: History) -> None:
        super().__init__(history)
        logging.getLogger("ray.tune").setLevel(logging.ERROR)
        plan = history.plan
        self._searcher = _build(plan, seed=(plan.seed + len(history.own)) % 2**32)
        kind = type(inner := searchers.innermost(self._searcher)).__name__
        self._name, self.is_for_bohb = f"the searcher {kind}", kind == "TuneBOHB"
        if kind == "ZOOptSearch":  # it stops for good unless it is asked ahead of a free slot
            raise UsageError(f"{self._name} cannot be used here. Run it in a Tuner of your own.")
        # A searcher splits names at dots and slashes, so it knows such flags by their position.
        names = enumerate(self._space.dimensions)
        self._keys = {name: name if name.isidentifier() else f"x{i}" for i, name in names}
        space = {self._keys[name]: _domain(d) for name, d in self._space.dimensions.items()}
        objective, own = plan.objective, getattr(inner, "metric", None)
        self.metrics = [own or objective.name] if not isinstance(own, list) else own
        mode = None if getattr(inner, "mode", None) else objective.mode
        if mode and self.metrics != [objective.name]:
            raise UsageError(f"{self._name} has the metric {own} and no mode. Give it both.")
        with factories.blaming(self._name):
            metric = None if own else objective.name
            self._has_own_space = not self._searcher.set_search_properties(metric, mode, space)
        self._open: dict[int, str] = {}  # the searcher's id of each position
        self._ids = map(str, itertools.count())
        self._is_finished = False
        self._earlier = defaultdict[str, list[Result | None]](list)
        self.notes: dict[int, dict[str, Any]] = {}  # what the scheduler added to the last result

    @property
    def is_done(self) -> bool:
        return self._is_finished or super().is_done

    def suggest(self, left: Budget) -> Suggestion | None:
        position, self.is_waiting = self._history.free_position, False
        if first := self._first():
            return first
        with factories.blaming(self._name):
            while isinstance(config := self._searcher.suggest(name := next(self._ids)), dict):
                flags = self._flags(config, position)
                if not (known := self._earlier[_key(flags)]):
                    return self._accept(name, Suggestion(position, flags))
                self._complete(name, known.pop())  # after a restart, a seeded one begins again
        self._is_finished = config == search.Searcher.FINISHED
        self.is_waiting = not self._is_finished
        return None

    def _flags(self, config: dict[str, Any], position: int) -> Flags:
        if _REPEAT_INDEX not in self._plan.flags:
            config = {name: value for name, value in config.items() if name != _REPEAT_INDEX}
        given = {name: _plain(value) for name, value in values.flatten(config, ".")}
        if not given:
            raise UsageError(
                f"{self._name} has nothing to search. Give it a space, or give a flag a list or a "
                "function, such as lr='loguniform[1e-4:1e-1]'."
            )
        for name, key in self._keys.items():
            if key in given and not self._has_own_space:
                given[name] = _decode(self._space.dimensions[name], given.pop(key))
        return self._space.flags_at(self._space.sample(self._plan.seed, position) | given)

    def _accept(self, name: str, suggestion: Suggestion) -> Suggestion:
        """A searcher from a factory may repeat a point on purpose."""
        position, flags = suggestion
        if not (self._plan.searcher.is_custom or self._may_run(flags)):
            self._complete(name, None)
            repeated = self._space.flags_at(self._space.sample(self._plan.seed, position))
            return self._untried() or Suggestion(position, repeated)
        self._open[suggestion.position] = name
        return suggestion

    def _complete(self, name: str, result: Result | None) -> None:
        metrics = as_tune_result(result) if result and self._has_metrics(result) else None
        self._searcher.on_trial_complete(name, metrics, error=not metrics)

    def _has_metrics(self, result: Result) -> bool:
        return all(name in result.metrics for name in self.metrics)

    def on_result(self, entry: Entry, result: Result) -> None:
        if entry.position in self._open and self._has_metrics(result):
            metrics = as_tune_result(result) | self.notes.pop(entry.position, {})
            with factories.blaming(self._name):
                self._searcher.on_trial_result(self._open[entry.position], metrics)

    def on_end(self, entry: Entry) -> None:
        """An entry with no result counts as an error, from which Tune's searchers learn nothing."""
        if entry.position in self._open:
            with factories.blaming(self._name):
                self._complete(self._open.pop(entry.position), entry.final)
            return
        if self._plan.searcher.is_custom:
            self._earlier[_key(entry.flags)].append(entry.final)
        self.on_earlier(entry)

    def on_earlier(self, entry: Entry) -> None:
        flags, result = entry.flags, entry.final
        with factories.blaming(self._name):
            if result and self._has_metrics(result) and (config := self._config(flags)):
                learns = searchers.teach(self._searcher, config, result.metrics, self.metrics[0])
                self.notice = None if learns else f"Warning: {self._name} {_CANNOT_LEARN}"

    def _config(self, flags: Flags) -> dict[str, Any] | None:
        """The point as the searcher knows it."""
        if self._has_own_space:
            own = getattr(searchers.innermost(self._searcher), "_space", None)
            names = own if isinstance(own, Mapping) else flags
            return {name: flags[name] for name in names if name in flags}
        if (point := self._space.point_of(flags)) is None:
            return None
        point, dimensions = self._space.sample(0, 1) | point, self._space.dimensions
        return {self._keys[name]: _encode(dimensions[name], value) for name, value in point.items()}

    def pass_on(self, method: str, position: int) -> None:
        """For the calls that HyperBandForBOHB makes to its searcher."""
        if position in self._open and hasattr(inner := searchers.innermost(self._searcher), method):
            getattr(inner, method)(self._open[position])


def _build(plan: Plan, seed: int) -> Any:
    if not plan.searcher.is_custom:
        from guild_raytune.compat.ray.hyperopt import ReplayingHyperOptSearch

        return ReplayingHyperOptSearch(n_initial_points=10, random_state_seed=seed)
    return factories.build("searcher", plan.options.searcher, search.Searcher)


def _key(flags: Flags) -> str:
    return repr(sorted(flags.items()))


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _is_simple(dimension: Dimension) -> bool:
    """Whether it is a choice whose values any searcher can take as they are."""
    if not isinstance(dimension, Choice):
        return False
    is_uniform = set(map(type, dimension.values)) in ({str}, {int}, {float})
    return is_uniform and len(set(dimension.values)) == dimension.size


def _domain(dimension: Dimension) -> Any:
    if isinstance(dimension, Choice):
        return tune.choice(
            list(dimension.values if _is_simple(dimension) else range(dimension.size))
        )
    low, high, log = domains.bounds(dimension)
    return tune.loguniform(low, high) if log else tune.uniform(low, high)


def _decode(dimension: Dimension, value: Any) -> Any:
    return value if _is_simple(dimension) else domains.decode(dimension, value)


def _encode(dimension: Dimension, value: Any) -> Any:
    return value if _is_simple(dimension) else domains.encode(dimension, value)
