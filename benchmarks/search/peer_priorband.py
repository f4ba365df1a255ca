"""NePS's PriorBand at its defaults. A trial pauses at each rung, and a promotion resumes it."""

import itertools
import logging
import math

import numpy as np

from guild_raytune.algorithms.scheduler import Draw, Pause, Resume, Scheduler, Stop
from guild_raytune.algorithms.searcher import Searcher, Suggestion
from guild_raytune.core.states import State
from guild_raytune.plan.dimensions import Choice

_FIDELITY = "_steps"


def algorithms(steps):
    def scheduler(history):
        history.peer = PriorBand(history, steps)
        return history.peer

    return {"searcher": Drawing, "scheduler": scheduler, "saves": True}


class Drawing(Searcher):
    def suggest(self, left):
        position = self._history.free_position
        return Suggestion(position, self._history.peer.begin(position))


class PriorBand(Scheduler):
    """What NePS calls a trial is called a job here: one configuration up to one rung."""

    def __init__(self, history, steps):
        import neps
        import torch
        from neps.optimizers.algorithms import priorband

        super().__init__(history)
        logging.disable(logging.WARNING)
        np.random.seed(self._plan.seed)  # it takes no seed, and draws from both
        torch.manual_seed(self._plan.seed)
        space = {name: _parameter(each) for name, each in self._plan.space.dimensions.items()}
        # NePS refuses equal bounds. Those from 1 to 2 also give a single rung.
        space[_FIDELITY] = neps.HPOInteger(1, max(steps, 2), is_fidelity=True)
        self._tuner = neps.AskAndTell(priorband(neps.SearchSpace(space), eta=3))
        self._steps = steps
        self._positions = {}  # by NePS's number for the configuration
        self._jobs = {}  # those that run, by position
        self._new = None  # a job whose configuration has not been drawn yet

    def on_room(self, left, may_draw):
        # The controller keeps a step of the budget for each paused trial, so those that NePS has
        # dropped must not stay paused to the end.
        if left.steps <= len(self._history.running) and (dropped := self._dropped()):
            return [Stop(position) for position in dropped]
        while self._new is None:
            job = self._tuner.ask()
            position = self._positions.get(_number(job))
            if position is None:
                self._new = job
            elif position in self._history.running:
                self._jobs[position] = job
                return [Resume(position)]
            else:  # it ended below this rung
                self._tuner.tell(job, self._final_loss(self._history.own[position]))
        return [Draw()] if may_draw else []

    def begin(self, position):
        """The flags of the new configuration."""
        job, self._new = self._new, None
        self._positions[_number(job)], self._jobs[position] = position, job
        dimensions = self._plan.space.dimensions.items()
        return {name: _value(each, job.config[name]) for name, each in dimensions}

    def on_result(self, entry, result, left):
        if math.isnan(result.metrics["value"]):
            return [Stop(entry.position)]
        if not self._jobs[entry.position].config[_FIDELITY] <= result.step < self._steps:
            return []
        self._tell(entry.position, self._plan.goals.losses(result.metrics)[0])
        return [Pause(entry.position)]

    def on_end(self, entry):
        if entry.position in self._jobs:
            self._tell(entry.position, self._final_loss(entry))
        return []

    def _tell(self, position, loss):
        self._tuner.tell(self._jobs.pop(position), float(loss))
        if self._new:  # it could not be drawn, and this result may allow a promotion instead
            del self._tuner.trials[self._new.id]
            self._new = None

    def _final_loss(self, entry):
        if entry.state != State.COMPLETED:
            return math.inf
        return float(self._plan.goals.losses(entry.final.metrics)[0])

    def _dropped(self):
        """The positions of the paused trials whose next rung has been filled without them."""
        from neps.optimizers.bracket_optimizer import trials_to_table

        numbers = set()
        for hyperband in self._tuner.optimizer.create_brackets(trials_to_table(self._tuner.trials)):
            for bracket in hyperband.sh_brackets:
                for lower, upper in itertools.pairwise(bracket.rungs):
                    if not upper.has_capacity():
                        numbers |= set(lower.config_ids) - set(upper.config_ids)
        positions = {self._positions.pop(number) for number in numbers & self._positions.keys()}
        return sorted(positions & self._history.running.keys())


def _number(job):
    return int(job.id.partition("_rung_")[0])


def _parameter(dimension):
    """The prior of a range is its middle. A choice is given by its index, and has no prior."""
    import neps

    if isinstance(dimension, Choice):
        return neps.HPOCategorical(list(range(dimension.size)))
    low, high = dimension.low, dimension.high
    middle = math.sqrt(low * high) if dimension.log else (low + high) / 2
    kind = neps.HPOInteger if dimension.integer else neps.HPOFloat
    return kind(low, high, log=dimension.log, prior=dimension.nearest(middle))


def _value(dimension, value):
    if isinstance(dimension, Choice):
        return dimension.value_at(value)
    return dimension.nearest(value)
