"""Writes searches through the recorder, without running anything."""

from guild_raytune.events import Allocation, Scalar, Scalars, Started, State
from guild_raytune.guildapi.operation import describe_native
from guild_raytune.guildapi.runs import Run
from guild_raytune.native import recorder
from guild_raytune.record.trial import TrialData


def new_search(objective="loss", rank_by="last", members=1):
    search = recorder.new_search("train", "command", started=1000)
    search.data.objective, search.data.rank_by, search.data.members = objective, rank_by, members
    search.save()
    return search


def add_trial(search, flags, values, state=State.COMPLETED, position=None, began=1000):
    """With no `state` it is left running."""
    run, position = Run.new(), len(search.configurations) if position is None else position
    data = TrialData(search.run.id, position, flags, search.data.objective)
    trial = search.add(
        run, data, search.run.opref, list(flags), lambda: describe_native(run, flags, search.run)
    )
    trial.start(Started("node", Allocation()), when=began)
    name = trial.objective.name
    trial.apply(Scalars([Scalar(name, v, began + n, step=True) for n, v in enumerate(values, 1)]))
    if state:
        trial.end(state, when=began + len(values))
        search.rank(trial)
    return trial
