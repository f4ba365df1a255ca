"""Brings an imported search up to date, whichever tuner ran its trials."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from guild_raytune.plan.goals import Goals
from guild_raytune.reporting import formatting
from guild_raytune.reporting.console.printer import Console
from guild_raytune.store import compare_columns
from guild_raytune.store.search import SearchRecord
from guild_raytune.store.trial import TrialRecord
from guild_raytune.tuner.recorder import TuneRecorder


class ImportedTrial(NamedTuple):
    mark: object  # which changes when the trial does
    record: Callable[[TuneRecorder], TrialRecord]


def update(
    name: str, search: SearchRecord, goals: Goals | None, trials: Mapping[str, ImportedTrial]
) -> bool:
    """`trials` are by origin. Says what it did, and returns whether any was new or changed."""
    if goals and not goals.is_plain:
        search.set_further_goals(goals)
    recorder, console = TuneRecorder(search, goals.objective if goals else None), Console(search)
    before, changed = len(search.trials), 0
    for origin, trial in trials.items():
        known = recorder.by_origin.get(origin)
        if not known or known.run.get("imported") != trial.mark:
            trial.record(recorder).run.set("imported", trial.mark)
            changed += 1
            if changed % 500 == 0:
                console.say(f"{formatting.printable(name)}: {changed:,} trials so far")
    new = len(search.trials) - before
    recorder.finish()
    compare_columns.show_ranks(search.trials, search.scores())
    ranked = formatting.goals(goals) if goals else "unranked: name minimize= or maximize="
    console.say(
        f"{formatting.printable(name)}: search {search.run.short_id}, with {new} new and "
        f"{changed - new} updated of {len(trials)} trials; {ranked}"
    )
    if changed:
        console.summary("Imported in")
    return bool(changed)
