"""FLAML's BlendSearch, with Ray's ASHA as `flaml.tune.run(scheduler="asha")` sets it up."""

import logging
import math
from types import SimpleNamespace

import numpy as np
from peers import Peer

from guild_raytune.algorithms.searcher import Suggestion
from guild_raytune.core.states import State
from guild_raytune.plan.dimensions import Choice

_ATTEMPTS = 100  # FLAML's `max_failure`: it gives no configuration when it draws a known one


class BlendSearch(Peer):
    """A trial costs its seconds under a time budget, and otherwise its steps.

    `low_cost` holds cheap values of the flags that determine the cost, where they are known.
    """

    def __init__(self, history, steps, low_cost=None):
        from flaml.tune.searcher import blendsearch
        from ray.tune.schedulers import ASHAScheduler

        super().__init__(history)
        plan, options = history.plan, history.plan.options
        logging.disable(logging.WARNING)
        np.random.seed(plan.seed)
        budget = options.step_budget
        if options.time_budget:
            budget = options.time_budget * options.num_cpus
        # With its default cost, `time_total_s`, it would read the wall clock.
        self._tuner = blendsearch.BlendSearch(
            metric="loss",
            mode="min",
            space={name: _domain(each) for name, each in plan.space.dimensions.items()},
            low_cost_partial_config=dict(low_cost or {}),
            cost_attr="cost",
            cost_budget=budget,
            seed=plan.seed,
        )
        # FLAML leaves the rest to Ray: a grace period of 1 and a reduction factor of 4.
        self._asha = ASHAScheduler(
            time_attr="training_iteration",
            metric="loss",
            mode="min",
            max_t=steps,
        )
        self._trials, self._steps, self._asked = {}, steps, 0

    def suggest(self, left):
        for _ in range(_ATTEMPTS):
            self._asked += 1
            if config := self._tuner.suggest(str(self._asked)):
                break
        else:
            return None
        position = self._history.free_position
        trial = SimpleNamespace(trial_id=str(self._asked), config=config, report=None)
        self._trials[position] = trial
        self._asha.on_trial_add(None, trial)
        dimensions = self._space.dimensions.items()
        return Suggestion(position, {name: _plain(each, config[name]) for name, each in dimensions})

    def stops(self, position, result):
        trial = self._trials[position]
        trial.report = self._report(trial, result)
        if math.isinf(trial.report["loss"]):
            return True
        self._tuner.on_trial_result(trial.trial_id, trial.report)
        decision = self._asha.on_trial_result(None, trial, trial.report)
        return decision == "STOP" and result.step < self._steps

    def on_end(self, entry):
        """As under Ray Tune, a pruned trial counts with its last result."""
        trial = self._trials[entry.position]
        if entry.state == State.COMPLETED:
            trial.report = self._report(trial, entry.final)
        self._tuner.on_trial_complete(trial.trial_id, trial.report, error=trial.report is None)

    def _report(self, trial, result):
        return {
            "loss": self._plan.goals.losses(result.metrics)[0],
            "training_iteration": result.step,
            "cost": result.seconds if self._plan.options.time_budget else result.step,
            "config": trial.config,
        }


def _domain(dimension):
    from flaml import tune

    if isinstance(dimension, Choice):
        return tune.choice(list(dimension.values))
    if dimension.integer:
        kind = tune.lograndint if dimension.log else tune.randint
        return kind(int(dimension.low), int(dimension.high) + 1)  # the upper end is excluded
    kind = tune.loguniform if dimension.log else tune.uniform
    return kind(dimension.low, dimension.high)


def _plain(dimension, value):
    """The space's own value, where FLAML may give one of NumPy's."""
    if isinstance(dimension, Choice):
        return dimension.values[dimension.values.index(value)]
    return dimension.nearest(float(value))
