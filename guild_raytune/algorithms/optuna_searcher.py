"""The searcher `optuna`: Optuna's TPE, which is also told how far each pruned trial came."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState

from guild_raytune.algorithms import domains
from guild_raytune.algorithms.searcher import Searcher, Suggestion
from guild_raytune.core.events import Flags
from guild_raytune.core.results import Result
from guild_raytune.search.dimensions import Choice, Dimension
from guild_raytune.search.plan import Plan

_LARGEST_MARGIN = 1e9
# Under pruning, a poor random trial costs a step or two. TPE alone would stay near its first good
# point, where every trial is good enough to run long, and would then lose to random search.
_TPE_EVERY = 5
_PRUNING = ("auto", "asha", "median", "hyperband")


class OptunaSearcher(Searcher):
    def __init__(self, plan: Plan, earlier: Mapping[int, Flags]) -> None:
        super().__init__(plan, earlier)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        warnings.filterwarnings("ignore", ".*constraints_func")
        self._space, self._goals = plan.space, plan.goals
        self._distributions = {n: _distribution(d) for n, d in plan.space.dimensions.items()}
        self._is_pruned = plan.options.scheduler in _PRUNING
        self._open: dict[int, optuna.Trial] = {}
        self._study = optuna.create_study(
            directions=["minimize"] * len(self._goals.objectives), sampler=self._sampler()
        )

    def _sampler(self) -> optuna.samplers.BaseSampler:
        return optuna.samplers.TPESampler(
            seed=(self._plan.seed + len(self.known)) % 2**32,
            multivariate=bool(self._space.conditions) or not self._is_pruned,
            group=bool(self._space.conditions),
            constant_liar=True,  # keeps parallel trials apart
            constraints_func=_margin if self._goals.requirements else None,
        )

    def _choose(self) -> Suggestion | None:
        position, space, seed = self._next_position, self._space, self._plan.seed
        if position == 0 and space.firsts:
            return Suggestion(0, space.flags_at(space.sample(seed, 0)))
        is_random = self._is_pruned and position % _TPE_EVERY
        if is_random and (other := space.untried(seed, position, self._tried)):
            return Suggestion(position, other)
        trial = self._study.ask()
        flags = self._draw(trial)
        if space.key(flags) in self._tried and (
            other := space.untried(seed, position, self._tried)
        ):
            self._study.tell(trial, state=TrialState.FAIL)
            return Suggestion(position, other)
        self._open[position] = trial
        return Suggestion(position, flags)

    def _draw(self, trial: optuna.Trial) -> Flags:
        """Optuna is asked only for the flags that apply."""
        space, point = self._space, Flags()
        conditional = {each.flag: place for place, each in enumerate(space.conditions)}
        for name in sorted(space.dimensions, key=lambda name: conditional.get(name, -1)):
            if name in space.flags_at(point | {name: None}):
                dimension = space.dimensions[name]
                point[name] = domains.decode(dimension, _ask(trial, name, dimension))
        return space.flags_at(point)

    def on_end(self, position: int | None, flags: Flags, result: Result | None) -> None:
        if position is None:
            self._tried.add(self._space.key(flags))
        trial = self._open.pop(position, None) if position is not None else None
        if not (trial := trial or self._take_in(flags)):
            return
        losses = self._goals.losses(result.metrics) if result else [math.nan]
        violation = self._goals.violation(result.metrics) if result else 0
        if result and result.is_partial and math.isnan(self._goals.margin(result.metrics)):
            violation = 0  # it was pruned before it could show
        trial.set_user_attr("margin", min(violation, _LARGEST_MARGIN))
        if result and not result.is_partial and all(map(math.isfinite, losses)):
            self._study.tell(trial, losses)
            return
        # TPE ranks pruned trials after the completed, by how far they came. Failed ones it ignores.
        if result and not self._goals.others:
            trial.report(losses[0], result.step)
        self._study.tell(trial, state=TrialState.PRUNED)

    def on_cancel(self, position: int, flags: Flags) -> None:
        if trial := self._open.pop(position, None):
            self._study.tell(trial, state=TrialState.FAIL)

    def _take_in(self, flags: Flags) -> optuna.Trial | None:
        """Opens a trial for a point that Optuna did not suggest."""
        if (point := self._space.point_of(flags)) is None:
            return None
        dimensions = self._space.dimensions
        self._study.enqueue_trial({n: domains.encode(dimensions[n], v) for n, v in point.items()})
        return self._study.ask({name: self._distributions[name] for name in point})


def _margin(trial: optuna.trial.FrozenTrial) -> list[float]:
    return [trial.user_attrs.get("margin", 0)]


def _ask(trial: optuna.Trial, name: str, dimension: Dimension) -> Any:
    if isinstance(dimension, Choice):
        return trial.suggest_categorical(name, range(dimension.size))
    low, high, log = domains.bounds(dimension)
    return trial.suggest_float(name, low, high, log=log)


def _distribution(dimension: Dimension) -> optuna.distributions.BaseDistribution:
    if isinstance(dimension, Choice):
        return CategoricalDistribution(range(dimension.size))
    return FloatDistribution(*domains.bounds(dimension))
