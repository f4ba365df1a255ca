"""Other tuners, each as a searcher and a scheduler of the same controller."""

import datetime
import logging
import math
import warnings

import numpy as np
import optuna

from guild_raytune.algorithms.scheduler import Scheduler, Stop
from guild_raytune.algorithms.searcher import Searcher, Suggestion
from guild_raytune.core.states import State
from guild_raytune.plan.dimensions import Choice

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)


class Peer(Searcher):
    """`stops` says whether a trial should end at this step."""

    def stops(self, position, result):
        return False


class Pruning(Scheduler):
    def on_result(self, entry, result, left):
        is_diverged = math.isnan(result.metrics["value"])
        stops = self._history.peer.stops(entry.position, result) or is_diverged
        return [Stop(entry.position)] if stops else []


def algorithms(kind, **settings):
    def searcher(history):
        history.peer = kind(history, **settings)
        return history.peer

    return {"searcher": searcher, "scheduler": Pruning}


class Optuna(Peer):
    def __init__(self, history, sampler, pruned_within=None):
        super().__init__(history)
        plan = history.plan
        pruner = optuna.pruners.HyperbandPruner(1, pruned_within) if pruned_within else None
        self._study = optuna.create_study(
            study_name=str(plan.seed),  # Hyperband's brackets depend on it
            directions=["minimize"] * len(plan.goals.objectives),
            sampler=sampler(seed=plan.seed),
            pruner=pruner,
        )
        self._trials, self._prunes = {}, bool(pruner)

    def suggest(self, left):
        trial = self._trials[self._history.free_position] = self._study.ask()
        dimensions = self._plan.space.dimensions.items()
        return Suggestion(
            self._history.free_position, {n: _ask(trial, n, each) for n, each in dimensions}
        )

    def stops(self, position, result):
        if self._prunes:
            loss = self._plan.objective.loss(result.metrics["value"])
            self._trials[position].report(loss, result.step)
        return self._prunes and self._trials[position].should_prune()

    def on_end(self, entry):
        position, result = entry.position, entry.final
        if entry.state == State.COMPLETED:
            self._study.tell(self._trials[position], self._plan.goals.losses(result.metrics))
        else:
            self._study.tell(self._trials[position], state=optuna.trial.TrialState.PRUNED)


def _ask(trial, name, dimension):
    if isinstance(dimension, Choice):
        return trial.suggest_categorical(name, dimension.values)
    suggest = trial.suggest_int if dimension.integer else trial.suggest_float
    return suggest(name, dimension.low, dimension.high, log=dimension.log)


class SyneTune(Peer):
    """ASHA with conformalized quantile regression, at its defaults."""

    def __init__(self, history, steps):
        from syne_tune.optimizer.baselines import ASHACQR

        super().__init__(history)
        plan = history.plan
        logging.disable(logging.WARNING)
        np.random.seed(plan.seed)  # its model draws from there, whatever `random_seed` is
        space = {name: _domain(each) for name, each in plan.space.dimensions.items()}
        # It refuses a `max_t` of 1.
        settings = {"time_attr": "step", "max_t": max(steps, 2), "random_seed": plan.seed}
        settings["do_minimize"] = not plan.objective.maximize
        self._tuner = ASHACQR(space, metric="value", **settings)
        self._trials, self._steps = {}, steps

    def suggest(self, left):
        from syne_tune.backend.trial_status import Trial

        position, config = self._history.free_position, self._tuner.suggest().config
        self._trials[position] = Trial(position, config, datetime.datetime.now())
        self._tuner.on_trial_add(self._trials[position])
        plain = {
            name: getattr(value, "item", lambda v=value: v)() for name, value in config.items()
        }
        return Suggestion(position, plain)

    def stops(self, position, result):
        if not math.isfinite(value := result.metrics["value"]):
            return True
        report = {"value": value, "step": result.step}
        decision = self._tuner.on_trial_result(self._trials[position], report)
        return decision == "STOP" and result.step < self._steps

    def on_end(self, entry):
        position, result = entry.position, entry.final
        if entry.state == State.COMPLETED and math.isfinite(result.metrics["value"]):
            report = {"value": result.metrics["value"], "step": result.step}
            self._tuner.on_trial_complete(self._trials[position], report)


def _domain(dimension):
    from syne_tune import config_space as space

    if isinstance(dimension, Choice):
        return space.choice(list(dimension.values))
    kinds = [[space.uniform, space.loguniform], [space.randint, space.lograndint]]
    return kinds[dimension.integer][dimension.log](dimension.low, dimension.high)
