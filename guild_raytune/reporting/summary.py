"""The lines with which a search closes."""

import math
import statistics
from collections.abc import Iterator

from guild_raytune.core.states import CutBy, State
from guild_raytune.core.text import amount
from guild_raytune.reporting import advice, formatting, spread
from guild_raytune.search import failures
from guild_raytune.search.ranking import Score
from guild_raytune.store import inbox
from guild_raytune.store.search import SearchRecord
from guild_raytune.store.trial import TrialRecord

LIMITS = {
    "time-budget": "The time budget is spent",
    "step-budget": "The step budget is spent",
    "target": "The target was reached",
    "patience": "The search ran out of patience",
}

_CAUSES_SHOWN, _FRONT_SHOWN, _SPREADS_SHOWN = 5, 20, 10


def lines(search: SearchRecord) -> Iterator[str]:
    yield from _ending(search)
    yield from _failures(search)
    commands = {"compare": formatting.compare_command(search)}
    if search.front:
        yield f"Pareto front, tagged pareto-{search.run.short_id}:"
        yield from (f"  {describe(search, each)}" for each in search.front[:_FRONT_SHOWN])
        if rest := search.front[_FRONT_SHOWN:]:
            yield f"  and {len(rest)} more"
    yield from _spreads(search)
    if best := search.best:
        first = best.trials[0]
        yield f"Best: {describe(search, best)}"
        yield from [f"  {formatting.PARTIAL_WINNER}"] if best.is_partial else []
        commands["re-run"] = formatting.rerun_command(first) or ""
        for name, value in first.flags.items():
            if isinstance(value, str) and value != first.data.flags.get(name):
                commands[name] = value  # its own folder for output
        if first.checkpoint:
            commands["checkpoint"] = str(first.run.dir / first.checkpoint)
    elif search.goals.requirements and (scores := search.scores()):
        yield f"No trial meets {formatting.requirements(search.goals)}."
        if math.isfinite(scores[0].violation):
            yield f"Nearest: {describe(search, scores[0])}"
    for name, command in commands.items():
        if command and search.configurations:
            yield f"  {name + ':':<9} {command}"
    for text in advice.of(search):
        yield f"Advice: {formatting.printable(text)}"


def _spreads(search: SearchRecord) -> Iterator[str]:
    if not (rows := spread.of(search)[:_SPREADS_SHOWN]):
        return
    yield f"{spread.heading(search)}:"
    for row in rows:
        flags = formatting.flags(row.score.trials[0].data.flags, shared_flags(search, row.score))
        mean, deviation, interval = row.cells
        yield f"  mean {mean}  deviation {deviation}  95% interval {interval}  {flags}".rstrip()
    yield from (f"  {text}" for text in spread.conclusions(search))


def shared_flags(search: SearchRecord, score: Score[TrialRecord]) -> list[str]:
    """The searched flags, less that which tells a configuration's trials apart."""
    flags = [trial.data.flags for trial in score.trials]
    return [n for n in search.data.space if all(f.get(n) == flags[0].get(n) for f in flags)]


def describe(search: SearchRecord, score: Score[TrialRecord]) -> str:
    """A configuration's runs, results and searched flags."""
    first, is_group = score.trials[0].data, len(score.trials) > 1
    shared = shared_flags(search, score)
    ids = " ".join(trial.run.short_id for trial in score.trials)
    values = formatting.metrics(score.metrics, [first.objective.name, *search.goals.further_names])
    return f"{ids}  {'mean ' * is_group}{values}  {formatting.flags(first.flags, shared)}".rstrip()


def _ending(search: SearchRecord) -> Iterator[str]:
    trials, restart = [t.data for t in search.trials], f"guild run --restart {search.run.short_id}"
    plan, limit = search.plan, search.data.ended_by
    if limit:
        changed = "" if limit == "time-budget" else f" -Fo {limit}=VALUE"
        yield f"  {LIMITS[limit]}. Go on with: {restart}{changed}"
    elif plan and plan.searcher.fills_budget and all(trial.state.final for trial in trials):
        is_used_up = len(search.configurations) >= (plan.space.size or math.inf)
        yield from ["  Every point of the space has been tried."] if is_used_up else []
    if count := len(list(inbox.read(search.run, search.data.commands_taken))):
        yield f"  It has not taken up {amount(count, 'command')}. Go on with: {restart}"
    full = [trial.steps for trial in trials if trial.state == State.COMPLETED]
    pruned = [trial.steps for trial in trials if trial.state == State.PRUNED]
    if full and (saved := sum(max(0, statistics.median_low(full) - steps) for steps in pruned)):
        ran = sum(trial.steps for trial in trials)
        yield f"  Trials ran {ran:,} steps, and early stopping saved {saved:,} more."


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
    if lost := [trial.short_id for trial in trials if trial.has_lost_files]:
        yield (
            f"  Files were lost with a node: {' '.join(lost[:10])}{' ...' if lost[10:] else ''} "
            "lack what they wrote there after their last checkpoint."
        )
    if count := sum(trial.cut_by == CutBy.OUTSIDE for trial in trials):
        yield f"  A signal or an outage ended {amount(count, 'trial')}. To go on: {restart}"
