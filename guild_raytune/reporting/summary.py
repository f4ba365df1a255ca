"""The lines with which a search closes."""

from collections.abc import Iterator

from guild_raytune.core.events import CutBy
from guild_raytune.core.text import amount
from guild_raytune.reporting import formatting
from guild_raytune.search import failures
from guild_raytune.store.search import SearchRecord

_CAUSES_SHOWN = 5


def lines(search: SearchRecord) -> Iterator[str]:
    yield from _failures(search)
    commands = {"compare": formatting.compare_command(search)}
    if best := search.best:
        first, is_group = best.trials[0], len(best.trials) > 1
        shared = [
            name
            for name in search.data.space
            if all(t.data.flags.get(name) == first.data.flags.get(name) for t in best.trials)
        ]
        ids = " ".join(trial.run.short_id for trial in best.trials)
        value = f"{'mean ' * is_group}{first.objective.name}={formatting.number(best.value)}"
        yield f"Best: {ids}  {value}  {formatting.flags(first.data.flags, shared)}".rstrip()
        yield from [f"  {formatting.PARTIAL_WINNER}"] if best.is_partial else []
        commands["re-run"] = formatting.rerun_command(first) or ""
        if first.checkpoint:
            commands["checkpoint"] = str(first.run.dir / first.checkpoint)
    for name, command in commands.items():
        if command and search.configurations:
            yield f"  {name + ':':<9} {command}"


def _failures(search: SearchRecord) -> Iterator[str]:
    trials = [trial.data for trial in search.trials]
    groups, restart = failures.grouped(trials), f"guild run --restart {search.run.short_id}"
    for alike in groups[:_CAUSES_SHOWN]:
        cause = formatting.printable(failures.describe(alike[0]))[:200]
        yield f"  {len(alike)} failed like {alike[0].short_id}: {cause}"
    if rest := groups[_CAUSES_SHOWN:]:
        yield f"  {sum(map(len, rest))} failed for other causes"
    if groups and search.data.plan:
        yield f"  To run the failed trials again: {restart} -Fo retry-failed=yes"
    if count := sum(trial.cut_by == CutBy.OUTSIDE for trial in trials):
        yield f"  A signal or an outage ended {amount(count, 'trial')}. To go on: {restart}"
