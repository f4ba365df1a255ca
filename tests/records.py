"""Writes searches through the recorder, without running anything."""

import math
import random

from guild_raytune.compat.guild.operation import describe_tune_trial
from guild_raytune.compat.guild.runs import Run
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.events import Ended, Scalars, Started
from guild_raytune.core.objective import Objective
from guild_raytune.core.scalars import Scalar
from guild_raytune.core.states import State, StopReason
from guild_raytune.search.trial import Trial
from guild_raytune.search.trial_state import TrialData
from guild_raytune.tuner import recorder

HOSTILE = "<script>document.title='run'</script> | $\\x$ [a](b) ``` *c*"
ENDINGS = {
    State.COMPLETED: Ended(0),
    State.FAILED: Ended(1, cause="ValueError: no good"),
    State.PRUNED: Ended(0, StopReason.PRUNE),
    State.WAITING: Ended(0, StopReason.PAUSE),
    State.TERMINATED: Ended(0, StopReason.STOP),
    State.INTERRUPTED: Ended(0, StopReason.INTERRUPT),
}


def new_search(objective="loss", rank_by="last", members=1):
    search = recorder.new_search("train", "command")
    search.run.set("started", 1000 * 10**6)
    search.data.objective, search.data.rank_by, search.data.members = objective, rank_by, members
    search.save()
    return search


def apply(record, event, when=0):
    (trial := Trial(record.data)).apply(event, when)
    record.write(trial.data, event, is_live=False)


def end(record, state, when=2000):
    (trial := Trial(record.data))._record.add(record.journal)
    trial.end_attempt(ENDINGS[state], when)
    record.end(trial.data, when=when)


def add_trial(search, flags, values, state=State.COMPLETED, position=None, began=1000, member=0):
    """With no `state` it is left running."""
    position = len(search.configurations) if position is None else position
    data = TrialData(
        Run.new().id, position, flags, Objective.parse(search.data.objective), member=member
    )
    trial = search.add(
        data, search.run.opref, list(flags), lambda run: describe_tune_trial(run, flags, search.run)
    )
    apply(trial, Started("node", Allocation()), began)
    name = trial.objective.name
    apply(trial, Scalars([Scalar(name, v, began + n, step=n) for n, v in enumerate(values, 1)]))
    if state:
        end(trial, state, began + len(values))
        search.rank(trial)
    return trial


def varied_search(count):
    search, rng = new_search(), random.Random(0)
    for index in range(count):
        flags = {
            "lr": 10 ** rng.uniform(-4, 0),
            "noise": rng.random(),
            "kind": rng.choice(["a", HOSTILE]),
        }
        floor = 0.05 + (math.log10(flags["lr"]) + 2) ** 2
        state = [State.COMPLETED, State.PRUNED, State.PRUNED][index % 3]
        values = [floor + 1 / step for step in range(1, 10 if state == State.COMPLETED else 3)]
        add_trial(search, flags, values, state, began=1000 + 5 * index)
    search.infer_space()
    return search
