"""The lines with which a search closes."""

import math
import os
from collections.abc import Iterator

from guild_raytune.core.states import CutBy
from guild_raytune.core.text import amount, some
from guild_raytune.reporting import advice, formatting, spread, value_lines
from guild_raytune.reporting.analysis import Analysis
from guild_raytune.search.limits import JOB_TIME
from guild_raytune.search.ranking import Score
from guild_raytune.store import inbox
from guild_raytune.store.search import SearchRecord
from guild_raytune.store.trial import TrialRecord

LIMITS = {
    "time-budget": "The time budget is spent",
    JOB_TIME: "The job's time limit is near",
    "step-budget": "The step budget is spent",
    "target": "The target was reached",
    "patience": "The search ran out of patience",
}

_CAUSES_SHOWN, _FRONT_SHOWN, _SPREADS_SHOWN = 5, 20, 10


def lines(search: SearchRecord) -> Iterator[str]:
    analysis = Analysis(search)
    yield from _ending(analysis)
    yield from _failures(analysis)
    commands = {"compare": formatting.compare_command(search)}
    if search.front:
        yield f"Pareto front, tagged pareto-{search.run.short_id}:"
        yield from (f"  {describe(analysis, each)}" for each in search.front[:_FRONT_SHOWN])
        if rest := search.front[_FRONT_SHOWN:]:
            yield f"  and {len(rest)} more"
    yield from _spreads(analysis)
    if best := search.best:
        first = best.trials[0]
        yield f"Best: {describe(analysis, best)}"
        if search.plan:
            yield f"  {value_lines.rule(search.rule, best)}."
        yield from (f"  {text}" for text in value_lines.caveats(analysis))
        if gain := value_lines.gain(analysis):
            yield f"  {gain}"
        commands["re-run"] = formatting.rerun_command(first) or ""
        for name, value in first.flags.items():
            if isinstance(value, str) and value != first.data.flags.get(name):
                leaves_run = value.startswith("..")  # its own folder for output
                commands[name] = os.path.normpath(first.run.dir / value) if leaves_run else value
        if checkpoint := first.valued_checkpoint(search.rule):
            commands["checkpoint"] = str(first.run.dir / checkpoint["path"])
        if note := value_lines.checkpoint_note(first, search.rule):
            yield f"  {note}"
    elif search.goals.requirements and (scores := analysis.scores):
        yield f"No trial meets {formatting.requirements(search.goals)}."
        if math.isfinite(scores[0].violation):
            yield f"Nearest: {describe(analysis, scores[0])}"
    for name, command in commands.items():
        if command and search.configurations:
            yield f"  {name + ':':<9} {command}"
    for text in advice.of(search):
        yield f"Advice: {formatting.printable(text)}"


def _spreads(analysis: Analysis) -> Iterator[str]:
    search = analysis.search
    if not (rows := spread.of(search)[:_SPREADS_SHOWN]):
        return
    yield f"{spread.heading(search)}:"
    for row in rows:
        flags = formatting.flags(row.score.trials[0].data.flags, analysis.flags)
        mean, deviation, interval = row.cells
        yield f"  mean {mean}  deviation {deviation}  95% interval {interval}  {flags}".rstrip()
    yield from (f"  {text}" for text in spread.conclusions(search))


def describe(analysis: Analysis, score: Score[TrialRecord]) -> str:
    """A configuration's runs, results and searched flags."""
    first, ids = score.trials[0].data, " ".join(trial.run.short_id for trial in score.trials)
    names = [first.objective.name, *analysis.search.goals.further_names]
    values = formatting.metrics(score.metrics, names, [s.metrics for s in analysis.leaders[:3]])
    if len(score.trials) > 1:
        values = f"mean {values}"
    return f"{ids}  {values}  {formatting.flags(first.flags, analysis.flags)}".rstrip()


def _ending(analysis: Analysis) -> Iterator[str]:
    search = analysis.search
    trials, restart = [t.data for t in search.trials], f"guild run --restart {search.run.short_id}"
    plan, limit = search.plan, search.data.ended_by
    if limit:
        changed = "" if limit in ("time-budget", JOB_TIME) else f" -Fo {limit}=VALUE"
        yield f"  {LIMITS[limit]}. Go on with: {restart}{changed}"
    elif plan and plan.searcher.fills_budget:
        is_used_up = len(search.configurations) >= (plan.space.size or math.inf)
        if is_used_up and all(trial.state.final for trial in trials):
            yield "  Every point of the space has been tried."
    if count := len(list(inbox.read(search.run, search.data.commands_taken))):
        yield f"  It has not taken up {amount(count, 'command')}. Go on with: {restart}"
    if saved := analysis.steps_saved:
        ran = sum(trial.steps for trial in trials)
        yield (
            f"  Trials ran {ran:,} steps, and early stopping saved {saved:,} more, if a whole "
            f"training has {analysis.full_steps:,}."
        )


def _failures(analysis: Analysis) -> Iterator[str]:
    search, groups = analysis.search, analysis.failures
    trials, restart = [t.data for t in search.trials], f"guild run --restart {search.run.short_id}"
    for cause, alike in groups[:_CAUSES_SHOWN]:
        yield f"  {len(alike)} failed like {alike[0].short_id}: {formatting.printable(cause)[:200]}"
    if rest := groups[_CAUSES_SHOWN:]:
        yield f"  {sum(len(alike) for _, alike in rest)} failed for other causes"
    if diverged := [t for t in trials if t.values.diverged and t.value(search.rule) is None]:
        cause = formatting.printable(diverged[0].values.diverged)
        yield f"  {len(diverged)} diverged like {diverged[0].short_id}: {cause}"
    if groups and search.data.plan:
        yield f"  To run the failed trials again: {restart} -Fo retry-failed=yes"
    if lost := [trial.short_id for trial in trials if trial.has_lost_files]:
        yield (
            f"  Files were lost with a node: {some(lost, 10, ' ')} "
            "lack what they wrote there after their last checkpoint."
        )
    if count := sum(trial.cut_by == CutBy.OUTSIDE for trial in trials):
        yield f"  A signal or an outage ended {amount(count, 'trial')}. To go on: {restart}"
