"""The searcher `optuna`: Optuna's TPE, which is also told how far each pruned trial came."""

import math
import warnings
from typing import Any

import optuna
from optuna.trial import TrialState

from guild_raytune.algorithms import domains
from guild_raytune.algorithms.history import Entry
from guild_raytune.algorithms.scheduler import Budget
from guild_raytune.algorithms.searcher import Searcher, Suggestion
from guild_raytune.core.states import State
from guild_raytune.core.values import Flags
from guild_raytune.plan.dimensions import Choice, Dimension

_LARGEST_MARGIN = 1e9
# Under pruning, a poor random trial costs a step or two. TPE alone would stay near its first good
# point, where every trial is good enough to run long, and would then lose to random search.
_TPE_EVERY = 5
_MOST_ASKS = 30  # for a point that `where` allows


class OptunaSearcher(Searcher):
    def _begin(self) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        warnings.filterwarnings("ignore", ".*constraints_func")
        self._goals, self._is_pruned = self._plan.goals, self._plan.scheduler.prunes
        self._open: dict[int, optuna.Trial] = {}
        sampler = optuna.samplers.TPESampler(
            seed=(self._plan.seed + len(self._history.own)) % 2**32,
            multivariate=bool(self._space.conditions) or not self._is_pruned,
            group=bool(self._space.conditions),
            constant_liar=True,  # keeps parallel trials apart
            constraints_func=_margin if self._goals.requirements else None,
        )
        directions: list[Any] = ["minimize"] * len(self._goals.objectives)
        self._study = optuna.create_study(directions=directions, sampler=sampler)

    def suggest(self, left: Budget) -> Suggestion | None:
        position = self._history.free_position
        if first := self._first():
            return first
        if self._is_pruned and position % _TPE_EVERY and (other := self._untried()):
            return other
        for _ in range(_MOST_ASKS):
            if self._space.allows(flags := self._draw(trial := self._study.ask())):
                break
            self._study.tell(trial, state=TrialState.FAIL)  # which TPE ignores
        else:
            flags = self._space.flags_at(self._space.sample(self._plan.seed, position))
            return self._untried() or Suggestion(position, flags)
        if not self._may_run(flags) and (other := self._untried()):
            self._study.tell(trial, state=TrialState.FAIL)
            return other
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

    def on_end(self, entry: Entry) -> None:
        trial = self._open.pop(entry.position, None)
        if trial := trial or self._take_in(self._plan.in_full(entry.flags)):
            self._tell(trial, entry)

    def on_earlier(self, entry: Entry) -> None:
        if trial := self._take_in(entry.flags):
            self._tell(trial, entry)

    def _tell(self, trial: optuna.Trial, entry: Entry) -> None:
        result, is_whole = entry.final, entry.state == State.COMPLETED
        losses = self._goals.losses(result.metrics) if result else [math.nan]
        violation = self._goals.violation(result.metrics) if result else 0
        if result and not is_whole and math.isnan(self._goals.margin(result.metrics)):
            violation = 0  # it was pruned before it could show
        trial.set_user_attr("margin", min(violation, _LARGEST_MARGIN))
        if is_whole and all(map(math.isfinite, losses)):
            self._study.tell(trial, losses)
            return
        # TPE ranks pruned trials after the completed, by how far they came. Failed ones it ignores.
        if result and not self._goals.others:
            trial.report(losses[0], result.step)
        is_cancelled = entry.state == State.TERMINATED
        self._study.tell(trial, state=TrialState.FAIL if is_cancelled else TrialState.PRUNED)

    def _take_in(self, flags: Flags) -> optuna.Trial | None:
        """Opens a trial for a point that Optuna did not suggest."""
        if (point := self._space.point_of(flags)) is None:
            return None
        dimensions = self._space.dimensions
        self._study.enqueue_trial({n: domains.encode(dimensions[n], v) for n, v in point.items()})
        trial = self._study.ask()
        for name in point:
            _ask(trial, name, dimensions[name])
        return trial


def _margin(trial: optuna.trial.FrozenTrial) -> list[float]:
    return [trial.user_attrs.get("margin", 0)]


def _ask(trial: optuna.Trial, name: str, dimension: Dimension) -> Any:
    if isinstance(dimension, Choice):
        return trial.suggest_categorical(name, range(dimension.size))
    low, high, log = domains.bounds(dimension)
    return trial.suggest_float(name, low, high, log=log)
