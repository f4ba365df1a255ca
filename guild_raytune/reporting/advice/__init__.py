"""What a search's data suggests for the next one. docs/results.md gives each rule."""

from guild_raytune.reporting.advice import curves, flags, resources
from guild_raytune.reporting.analysis import Analysis
from guild_raytune.store.search import SearchRecord


def of(search: SearchRecord) -> list[str]:
    """Only a search that the plugin drove has options to change."""
    if not (plan := search.plan):
        return []
    scores = [] if plan.confirms else Analysis(search).leaders
    return [
        *flags.advice(search, plan, scores),
        *curves.advice(search, plan, scores),
        *resources.advice(plan, [trial.data for trial in search.trials]),
    ]
