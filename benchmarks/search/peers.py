"""Other tuners, each as a searcher and a scheduler of the same controller."""

import datetime
import logging
import math
import warnings

import numpy as np
import optuna

from guild_raytune.algorithms.scheduler import Decision, Scheduler
from guild_raytune.algorithms.searcher import Searcher, Suggestion
from guild_raytune.search.dimensions import Choice

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)


class Peer(Searcher):
    """`stops` says whether a trial should end at this step."""

    def stops(self, position, result):
        return False


class Pruning(Scheduler):
    peer = None

    def on_result(self, position, result, at_checkpoint=False):
        is_diverged = math.isnan(result.metrics["value"])
        return (
            Decision.STOP if self.peer.stops(position, result) or is_diverged else Decision.CONTINUE
        )


def algorithms(kind, **settings):
    scheduler = Pruning()

    def searcher(plan, earlier):
        scheduler.peer = kind(plan, earlier, **settings)
        return scheduler.peer

    return {"searcher": searcher, "scheduler": scheduler}


class Optuna(Peer):
    def __init__(self, plan, earlier, sampler, pruned_within=None):
        super().__init__(plan, earlier)
        pruner = optuna.pruners.HyperbandPruner(1, pruned_within) if pruned_within else None
        self._study = optuna.create_study(
            study_name=str(plan.seed),  # Hyperband's brackets depend on it
            directions=["minimize"] * len(plan.goals.objectives),
            sampler=sampler(seed=plan.seed),
            pruner=pruner,
        )
        self._trials, self._prunes = {}, bool(pruner)

    def _choose(self):
        trial = self._trials[self._next_position] = self._study.ask()
        dimensions = self._plan.space.dimensions.items()
        return Suggestion(self._next_position, {n: _ask(trial, n, each) for n, each in dimensions})

    def stops(self, position, result):
        if self._prunes:
            self._trials[position].report(-result.metrics["value"], result.step)
        return self._prunes and self._trials[position].should_prune()

    def on_end(self, position, flags, result):
        if result and not result.is_partial:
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

    def __init__(self, plan, earlier, steps):
        from syne_tune.optimizer.baselines import ASHACQR

        super().__init__(plan, earlier)
        logging.disable(logging.WARNING)
        np.random.seed(plan.seed)  # its model draws from there, whatever `random_seed` is
        space = {name: _domain(each) for name, each in plan.space.dimensions.items()}
        settings = {"time_attr": "step", "max_t": steps, "random_seed": plan.seed}
        self._tuner = ASHACQR(space, metric="value", do_minimize=False, **settings)
        self._trials, self._steps = {}, steps

    def _choose(self):
        from syne_tune.backend.trial_status import Trial

        position, config = self._next_position, self._tuner.suggest().config
        self._trials[position] = Trial(position, config, datetime.datetime.now())
        self._tuner.on_trial_add(self._trials[position])
        plain = {
            name: getattr(value, "item", lambda v=value: v)() for name, value in config.items()
        }
        return Suggestion(position, plain)

    def stops(self, position, result):
        if math.isnan(value := result.metrics["value"]):
            return True
        report = {"value": value, "step": result.step}
        decision = self._tuner.on_trial_result(self._trials[position], report)
        return decision == "STOP" and result.step < self._steps

    def on_end(self, position, flags, result):
        if result and not result.is_partial:
            report = {"value": result.metrics["value"], "step": result.step}
            self._tuner.on_trial_complete(self._trials[position], report)


def _domain(dimension):
    from syne_tune import config_space as space

    if isinstance(dimension, Choice):
        return space.choice(list(dimension.values))
    kinds = [[space.uniform, space.loguniform], [space.randint, space.lograndint]]
    return kinds[dimension.integer][dimension.log](dimension.low, dimension.high)
