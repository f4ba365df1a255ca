"""The lines with which a search opens."""

import filecmp
import os
from collections.abc import Iterator, Sequence

from guild_raytune.compat.guild.operation import source_files
from guild_raytune.core.files import LARGE, size_of
from guild_raytune.core.text import amount, some
from guild_raytune.executor.cluster import Cluster
from guild_raytune.plan import rules
from guild_raytune.plan.options import Options
from guild_raytune.plan.plan import Plan
from guild_raytune.reporting import formatting
from guild_raytune.runner.command import TrialCommand
from guild_raytune.search.resume import EarlierPoint
from guild_raytune.store import earlier_runs
from guild_raytune.store.search import SearchRecord

_PLAIN = (Options().searcher, Options().scheduler)


def count_trials(plan: Plan, search: SearchRecord) -> tuple[int, int]:
    """How many are done, and how many there will be."""
    earlier = search.trials
    known = {trial.data.position: trial.data.flags for trial in earlier}
    total = plan.count_trials(len(known), sum(plan.counts(*each) for each in known.items()))
    return sum(trial.state.final for trial in earlier), total


def lines(
    plan: Plan, search: SearchRecord, command: TrialCommand, cluster: Cluster
) -> Iterator[str]:
    options, totals, (done, total) = plan.options, cluster.totals, count_trials(plan, search)
    count = "as many trials as its limits allow" if plan.is_open_ended else amount(total, "trial")
    line = (
        f"Search {search.run.short_id}: {count}, {min(plan.concurrency(cluster.slots), total)} "
        f"at a time on {amount(totals.cpus, 'CPU')} and {amount(totals.gpus, 'GPU')}"
    )
    methods = [n for n in dict.fromkeys([options.searcher, options.scheduler]) if n not in _PLAIN]
    if plan.needs_objective:
        line += f"; {formatting.goals(plan.goals)}"
    yield line + (f" with {' and '.join(methods)}" if methods else "")
    for name, dimension in search.data.space.items():
        yield f"  {name}: {formatting.flag_range(name, dimension['text'])}"
    if options.where:
        yield f"  where {formatting.printable(options.where)}"
    yield from filter(None, [command.passing.describe(), _copy_warning(command)])
    for name, output in command.outputs.items():
        value = formatting.printable(output.value_for("ID"))
        yield f"Each trial gets {name}={value} with its own id, so that none overwrites another"
    if search.trials:
        yield f"Resuming: {done} of them are done"
        if changed := _changed_source(command):
            yield (
                "Warning: the project's source has changed since the search began: "
                f"{some(changed, 3)}. Its trials keep the old source, so that they stay "
                "comparable. A new search takes the new."
            )
        ruled_out = [t for t in search.trials if not plan.space.allows(plan.in_full(t.data.flags))]
        if ruled_out and not plan.rows:
            yield f"Warning: where rules out {len(ruled_out)} of its trials, which can still win"
        if plan.is_changed and done >= total and plan.configurations != plan.space.size:
            yield f"No trial is left to run. For more, add -m {2 * plan.configurations}"
    if options.rank_by == "best" and (further := plan.goals.further_names):
        yield (
            f"Warning: {plan.objective.name} counts at its best step, but {', '.join(further)} at "
            "the last"
        )
    if problem := rules.wrong_direction(plan):
        yield f"Warning: {problem}"
    yield from cluster.notices
    if command.cold_because and command.imports.preload and options.preload != "no":
        yield f"Each trial starts a new interpreter, since {command.cold_because}"


def earlier_search(plan: Plan, search: SearchRecord, count: int) -> str:
    text = f"It learns from {amount(count, 'result')} of search {search.run.short_id}"
    if not earlier_runs.has_objective(plan, search):
        text += f", by that one's objective ({formatting.goal(search.goals.objective)})"
    return f"{text}, and tries the best of them early"


def earlier_results(plan: Plan, points: Sequence[EarlierPoint]) -> str:
    """The winner is chosen among the search's own trials, so the best of the others is named."""
    text, objective = f"The searcher learns from {len(points)} earlier results", plan.objective
    if not points:
        return text
    best = min(points, key=lambda point: point.rank(plan.goals))
    shown = formatting.metrics(best.final.metrics, [objective.name, *plan.goals.further_names])
    return (
        f"{text}. They cannot win this search, so compare its winner with the best of them: "
        f"{shown}  {formatting.flags(best.flags, best.flags)}"
    )


def _changed_source(command: TrialCommand) -> list[str]:
    """The search's own guild.yml has its secrets masked."""
    operation = command.operation
    paths = (operation.proto.dir / name for name in source_files(operation.proto))
    names = [os.path.relpath(p, operation.source_dir) for p in paths if p.name != "guild.yml"]
    return filecmp.cmpfiles(operation.source_dir, operation.project_dir, names, shallow=False)[1]


def _copy_warning(command: TrialCommand) -> str | None:
    operation = command.operation
    source = [path for path in operation.source_dir.iterdir() if path.name != ".guild"]
    sizes = {p: size_of(p) for p in source + operation.required_files(command.typical, True)}
    if sum(sizes.values()) <= LARGE:
        return None
    largest = max(sizes, key=sizes.__getitem__)
    name = largest.name if largest in source else os.path.relpath(largest, operation.project_dir)
    remedy = "'target-type: link' in guild.yml" if name.startswith("..") else f"-Fo link={name}"
    return (
        f"Warning: over {LARGE >> 20} MB are copied into each trial, and most of it is {name}. "
        f"Share that with {remedy}"
    )
