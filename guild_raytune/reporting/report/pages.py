"""What the report says: the page of the search, and that of each top trial."""

from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from guild_raytune.core.text import amount, duration, some
from guild_raytune.reporting import advice, formatting, spread, value_lines
from guild_raytune.reporting.analysis import Analysis
from guild_raytune.reporting.report import plots
from guild_raytune.reporting.report.document import (
    Block,
    Code,
    Figure,
    Heading,
    Link,
    Paragraph,
    Table,
)
from guild_raytune.reporting.report.masked_analysis import MaskedAnalysis
from guild_raytune.search.identical import IdenticalResults
from guild_raytune.search.ranking import Score
from guild_raytune.store.search import SearchRecord
from guild_raytune.store.trial import TrialRecord

Namer = Callable[[TrialRecord], str | Link]
TRIALS = "trials"

_PRUNED = "a pruned trial shows the value at which it ended."
_LEADERBOARD_ROWS, _CAUSES, _OUTPUT_LINES, _OUTPUT_LENGTH = 25, 10, 40, 16_384


def search_page(analysis: MaskedAnalysis, published: Collection[TrialRecord]) -> Iterator[Block]:
    def name(trial: TrialRecord) -> str | Link:
        short_id = trial.run.short_id
        return Link(short_id, f"{TRIALS}/{trial.run.id}", True) if trial in published else short_id

    search = analysis.search
    operation = search.run.operation.removesuffix("+raytune")
    yield Heading(f"Search {search.run.short_id}: {operation}", 1)
    yield Paragraph([_overview(analysis)])
    identical = IdenticalResults()
    for trial in analysis.trials:
        identical.add(trial.data)
    if identical.warning:
        yield Paragraph([identical.warning])
    yield from _winner(analysis, name)
    yield from _spread(analysis, search, "The spread")
    for confirmation in search.confirmations:
        yield from _spread(analysis, confirmation, f"Confirmation {confirmation.run.short_id}")
    if texts := advice.of(search):
        yield Heading("Advice")
        yield from (Paragraph([analysis.masked(text)]) for text in texts)
    yield from _front(analysis, name)
    if search.data.space:
        yield Heading("What was searched")
        rows = [(flag, _space(analysis, flag)) for flag in search.data.space]
        yield Table(["flag", "values"], rows)
    yield from _leaderboard(analysis, name)
    yield from _figures(analysis)
    yield from _failures(analysis)
    yield from _resources(analysis)


def withheld(sentences: Sequence[str]) -> Iterator[Block]:
    if sentences:
        yield Heading("Masked or left out")
        yield from (Paragraph([sentence]) for sentence in sentences)


def _space(analysis: MaskedAnalysis, flag: str) -> str:
    return analysis.masked(formatting.flag_range(flag, analysis.search.data.space[flag]["text"]))


def _overview(analysis: MaskedAnalysis) -> str:
    search, trials = analysis.search, analysis.trials
    options = (search.data.plan or {}).get("given_options", {})
    methods = dict.fromkeys(str(options[n]) for n in ("searcher", "scheduler") if options.get(n))
    text = amount(len(trials), "trial")
    if analysis.objective.name:
        text += f", {formatting.goals(search.goals)}"
    if methods:
        text += f" with {' and '.join(methods)}"
    text += f": {formatting.tally(trials)}."
    if search.plan:
        text += f" {analysis.masked(value_lines.rule(search.rule, analysis.best))}."
    if search.data.members > 1:
        text += f" Each configuration is ranked by the mean of {search.data.members} trials."
    status = search.run.status
    if status == "terminated" or not all(trial.state.final for trial in trials):
        text += " The search is still running." if status == "running" else " It is unfinished."
    return text


def _winner(analysis: MaskedAnalysis, name: Namer) -> Iterator[Block]:
    yield Heading("The winner")
    if not (best := analysis.best):
        needed = formatting.requirements(analysis.search.goals)
        reason = f"meets {needed}" if analysis.scores else "has a finite result"
        yield Paragraph([f"No trial {reason}, so none won."])
        return
    first = best.trials[0]
    names = [part for trial in best.trials for part in (", ", name(trial))][1:]
    result = f" reached {analysis.objective.name} = {best.value:.6g}"
    yield Paragraph([*names, f"{result} in {amount(first.data.steps, 'step')}."])
    yield from (Paragraph([analysis.masked(text)]) for text in value_lines.caveats(analysis))
    yield from _flags(analysis, first)
    if checkpoint := first.valued_checkpoint(analysis.search.rule):
        yield Paragraph([f"Its checkpoint is {checkpoint['path']}, in the folder of its run."])
    if note := value_lines.checkpoint_note(first, analysis.search.rule):
        yield Paragraph([note])
    if command := formatting.rerun_command(first):
        yield Paragraph(["To run it again, and to compare all trials:"])
    yield Code("\n".join(filter(None, [command, formatting.compare_command(analysis.search)])))


def _flags(analysis: MaskedAnalysis, trial: TrialRecord) -> Iterator[Block]:
    flags = sorted(trial.flags.items(), key=lambda f: (f[0] not in analysis.flags, f[0]))
    if flags:
        rows = [(name, str(analysis.masker.flag(name, value))[:200]) for name, value in flags]
        yield Table(["flag", "value"], rows)


def _ranking(analysis: MaskedAnalysis, scores: Sequence[Score[TrialRecord]], name: Namer) -> Table:
    metrics, rows = [analysis.objective.name, *analysis.search.goals.further_names], []
    for rank, found in enumerate(scores[:_LEADERBOARD_ROWS], 1):
        first = found.trials[0]
        values = [f"{found.metrics[n]:.6g}" if n in found.metrics else "" for n in metrics]
        flags = [analysis.flag(flag, first.data.flags.get(flag, "")) for flag in analysis.flags]
        took = duration(sum(trial.seconds for trial in found.trials))
        status = first.state.value if found.is_feasible else "misses a requirement"
        rows.append([str(rank), name(first), *values, *flags, str(first.data.steps), status, took])
    return Table(["#", "trial", *metrics, *analysis.flags, "steps", "status", "time"], rows)


def _spread(analysis: MaskedAnalysis, search: SearchRecord, title: str) -> Iterator[Block]:
    if not (found := spread.of(search)[:_LEADERBOARD_ROWS]):
        return
    names, rows = Analysis(search).flags, []
    for each in found:
        first = each.score.trials[0]
        flags = [analysis.flag(flag, first.data.flags.get(flag, "")) for flag in names]
        rows.append([first.run.short_id, *each.cells, *flags])
    yield Heading(title)
    yield Paragraph(
        [" ".join([f"The table gives {spread.heading(search)}.", *spread.conclusions(search)])]
    )
    yield Table(["first trial", "mean", "deviation", "95% interval", *names], rows)


def _front(analysis: MaskedAnalysis, name: Namer) -> Iterator[Block]:
    search = analysis.search
    if not (png := plots.front(analysis)):
        return
    yield Heading("The Pareto front" if search.front else "The requirements")
    if search.front:
        count = amount(len(search.front), "configuration")
        yield Paragraph([f"No other is better than these {count} on every objective."])
        yield _ranking(analysis, search.front, name)
    caption = f"Orange is the {'front' if search.front else 'winner'}"
    dashed = ", and a dashed line is a requirement" if search.goals.requirements else ""
    yield from _figure("front", f"{caption}{dashed}.", png)


def _leaderboard(analysis: MaskedAnalysis, name: Namer) -> Iterator[Block]:
    if not (rows := analysis.scores[:_LEADERBOARD_ROWS]):
        return
    yield Heading("Leaderboard")
    yield _ranking(analysis, rows, name)
    if len({found.is_partial for found in rows}) > 1:
        yield Paragraph(["Trials that ended early rank after all that completed."])
    if len(analysis.scores) > len(rows):
        yield Paragraph([f"These are the best {len(rows)} of {len(analysis.scores):,}."])


def _figures(analysis: MaskedAnalysis) -> Iterator[Block]:
    objective, curves = analysis.objective.name, plots.curves(analysis)
    course = [
        *_figure("curves", f"Each trial's {objective} by step.", curves),
        *_figure("best", "Each result, and the best so far.", plots.best_over_time(analysis)),
    ]
    influence = [
        *_figure("importance", "Flag importance, by Optuna's fANOVA.", plots.importance(analysis)),
        *_figure("flags", f"The result against each flag; {_PRUNED}", plots.by_flag(analysis)),
        *_figure(
            "parallel", "A line for each result; orange is the winner.", plots.parallel(analysis)
        ),
    ]
    for title, figures in (("How it went", course), ("What mattered", influence)):
        if figures:
            yield from (Heading(title), *figures)


def _figure(name: str, caption: str, png: bytes | None) -> Sequence[Block]:
    return [Figure(f"plots/{name}.png", caption, png)] if png else []


def _failures(analysis: MaskedAnalysis) -> Iterator[Block]:
    if not (groups := analysis.failures + analysis.others_without_value):
        return
    rows = []
    for cause, alike in groups[:_CAUSES]:
        ids = some([trial.short_id for trial in alike], 4, " ")
        rows.append((analysis.masked(formatting.printable(cause))[:300], str(len(alike)), ids))
    yield Heading("Failures")
    yield Table(["cause", "trials", "runs"], rows)
    if len(groups) > _CAUSES:
        yield Paragraph([f"There are {len(groups) - _CAUSES} more causes."])


def _resources(analysis: MaskedAnalysis) -> Iterator[Block]:
    if not (timeline := plots.timeline(analysis)):
        return
    yield Heading("Resources")
    sentences = []
    if had := analysis.search.run.get("resources"):
        sentences.append(f"It had {amount(had['cpus'], 'CPU')} and {amount(had['gpus'], 'GPU')}.")
    if analysis.search.data.kind == "import":
        sentences.append("Imported files do not say what a trial held, so each counts as 1 CPU.")
    for kind, noun in (("cpus", "CPU"), ("gpus", "GPU")):
        if used := analysis.seconds_used(kind):
            sentences.append(f"Its trials used {duration(used)} of {noun} time.")
        if used and (saved := analysis.seconds_saved(kind)):
            sentences.append(
                f"Pruning saved about {duration(saved)}, or {saved / (saved + used):.0%}, "
                "judging by each pruned trial's pace."
            )
    yield Paragraph([" ".join(sentences)])
    yield from _figure("timeline", "When each trial ran, and on what.", timeline)


def trial_page(
    analysis: MaskedAnalysis, trial: TrialRecord, folder: Path, output: str
) -> Iterator[Block]:
    """`folder` holds its published files, and `output` is masked already."""
    yield Heading(f"Trial {trial.run.short_id}", 1)
    yield Paragraph([Link(f"Search {analysis.search.run.short_id}", "../..", True)])
    value = trial.data.value(analysis.search.rule)
    result = f"{trial.objective.name} = {value:.6g}"
    took = f"{amount(trial.data.steps, 'step')} and {duration(trial.seconds)}"
    yield Paragraph([f"{formatting.outcome(trial.data).capitalize()}, with {result} after {took}."])
    if label := trial.run.get("label"):
        yield Paragraph([f"Label: {analysis.masked(str(label))}"])
    yield from _flags(analysis, trial)
    yield from _figure("curves", "Its scalars by step.", plots.scalars(analysis, trial))
    if lines := [line for line in output[-_OUTPUT_LENGTH:].splitlines() if line.strip()]:
        yield Heading("The end of its output")
        yield Code("\n".join(map(formatting.printable, lines[-_OUTPUT_LINES:])))
    yield Heading("Files")
    files = sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
    yield Table(["file"], [[Link(name, name)] for name in files])
