"""What the report says: the page of the search, and that of each top trial."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from guild_raytune.events import State
from guild_raytune.phrases import amount
from guild_raytune.present import plots, words
from guild_raytune.present.document import Block, Code, Figure, Heading, Link, Paragraph, Table
from guild_raytune.present.findings import Findings
from guild_raytune.record.trial import TrialRecord

TRIALS = "trials"

_LEADERBOARD_ROWS, _CAUSES, _OUTPUT_LINES = 25, 10, 40


def search_page(findings: Findings, published: Collection[TrialRecord]) -> Iterator[Block]:
    def name(trial: TrialRecord) -> str | Link:
        short_id = trial.run.short_id
        return Link(short_id, f"{TRIALS}/{trial.run.id}", True) if trial in published else short_id

    search = findings.search
    operation = search.run.operation.removesuffix("+raytune")
    yield Heading(f"Search {search.run.short_id}: {operation}", 1)
    yield Paragraph([_overview(findings)])
    yield from _winner(findings, name)
    if search.data.space:
        yield Heading("What was searched")
        rows = [(flag, findings.masked(d["text"])) for flag, d in search.data.space.items()]
        yield Table(["flag", "values"], rows)
    yield from _leaderboard(findings, name)
    yield from _figures(findings)
    yield from _failures(findings)
    yield from _resources(findings)


def _overview(findings: Findings) -> str:
    search, trials = findings.search, findings.trials
    options = (search.data.plan or {}).get("given_options", {})
    methods = [str(options[name]) for name in ("searcher", "scheduler") if options.get(name)]
    text = amount(len(trials), "trial")
    text += f", {words.goal(findings.objective)}" if findings.objective.name else ""
    text += f" with {' and '.join(methods)}" if methods else ""
    text += f": {words.tally(trials)}."
    if search.data.rank_by == "best":
        text += " Each counts with its best value."
    if search.data.members > 1:
        text += f" Each configuration is ranked by the mean of {search.data.members} trials."
    status = search.run.status
    if status == "terminated" or not all(trial.state.final for trial in trials):
        text += " The search is still running." if status == "running" else " It is unfinished."
    return text


def _winner(findings: Findings, name: Callable[[TrialRecord], str | Link]) -> Iterator[Block]:
    yield Heading("The winner")
    if not (best := findings.best):
        yield Paragraph(["No trial has a finite result, so none won."])
        return
    first = best.trials[0]
    names = [part for trial in best.trials for part in (", ", name(trial))][1:]
    result = f" reached {findings.objective.name} = {best.value:.6g}"
    yield Paragraph([*names, f"{result} in {amount(first.data.steps, 'step')}."])
    yield from _flags(findings, first)
    if first.checkpoint:
        yield Paragraph([f"Its checkpoint is {first.checkpoint}, in the folder of its run."])
    if command := words.rerun_command(first):
        yield Paragraph(["To run it again, and to compare all trials:"])
    yield Code("\n".join(filter(None, [command, words.compare_command(findings.search)])))


def _flags(findings: Findings, trial: TrialRecord) -> Iterator[Block]:
    flags = sorted(trial.data.flags.items(), key=lambda f: (f[0] not in findings.flags, f[0]))
    if flags:
        yield Table(["flag", "value"], [(n, findings.masked(str(v))[:200]) for n, v in flags])


def _leaderboard(findings: Findings, name: Callable[[TrialRecord], str | Link]) -> Iterator[Block]:
    if not findings.standings:
        return
    rows = []
    for rank, found in enumerate(findings.standings[:_LEADERBOARD_ROWS], 1):
        first = found.trials[0]
        flags = [findings.flag(first.data.flags.get(flag, "")) for flag in findings.flags]
        took = words.duration(sum(trial.seconds for trial in found.trials))
        ending = [str(first.data.steps), first.state.value, took]
        rows.append([str(rank), name(first), f"{found.value:.4g}", *flags, *ending])
    yield Heading("Leaderboard")
    columns = ["#", "trial", findings.objective.name, *findings.flags, "steps", "status", "time"]
    yield Table(columns, rows)
    if len({found.pruned for found in findings.standings[: len(rows)]}) > 1:
        yield Paragraph(["Pruned trials rank after all that completed."])
    if len(findings.standings) > len(rows):
        yield Paragraph([f"These are the best {len(rows)} of {len(findings.standings):,}."])


def _figures(findings: Findings) -> Iterator[Block]:
    objective, curves = findings.objective.name, plots.curves(findings)
    course = [
        *_figure("curves", f"Each trial's {objective} by step.", curves),
        *_figure("best", "Each result, and the best so far.", plots.best_over_time(findings)),
    ]
    influence = [
        *_figure("importance", "Flag importance, by Optuna's fANOVA.", plots.importance(findings)),
        *_figure("flags", f"The result against each flag; {_PRUNED}", plots.by_flag(findings)),
        *_figure(
            "parallel", "A line for each result; orange is the winner.", plots.parallel(findings)
        ),
    ]
    yield from [Heading("How it went"), *course] if course else []
    yield from [Heading("What mattered"), *influence] if influence else []


_PRUNED = "a pruned trial shows the value at which it ended."


def _figure(name: str, caption: str, png: bytes | None) -> Sequence[Block]:
    return [Figure(f"plots/{name}.png", caption, png)] if png else []


def _failures(findings: Findings) -> Iterator[Block]:
    by_cause = defaultdict(list)
    for trial in findings.trials:
        if cause := _cause(trial):
            by_cause[findings.masked(cause)[:300]].append(trial.run.short_id)
    if by_cause:
        yield Heading("Failures")
        commonest = sorted(by_cause.items(), key=lambda item: -len(item[1]))
        rows = [
            (cause, str(len(ids)), " ".join(ids[:4]) + " ..." * (len(ids) > 4))
            for cause, ids in commonest[:_CAUSES]
        ]
        yield Table(["cause", "trials", "runs"], rows)
        if len(commonest) > _CAUSES:
            yield Paragraph([f"There are {len(commonest) - _CAUSES} more causes."])


def _cause(trial: TrialRecord) -> str | None:
    if trial.state == State.FAILED:
        lines = [words.printable(line) for line in trial.run.last_lines(20)]
        errors = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)]
        parts = [trial.data.message, *(errors or lines)[-1:]]
        return ": ".join(dict.fromkeys(filter(None, parts))) or "failed"
    if trial.state == State.TERMINATED:
        return trial.data.message
    diverged = trial.state.final and trial.data.last is not None and trial.value("last") is None
    return f"ended with {trial.objective.name} = {trial.data.last}" if diverged else None


def _resources(findings: Findings) -> Iterator[Block]:
    if not (timeline := plots.timeline(findings)):
        return
    yield Heading("Resources")
    sentences = []
    if had := findings.search.run.get("resources"):
        sentences.append(f"It had {amount(had['cpus'], 'CPU')} and {amount(had['gpus'], 'GPU')}.")
    if findings.search.data.kind == "import":
        sentences.append("Tune's files do not say what a trial held, so each counts as 1 CPU.")
    for kind, noun in (("cpus", "CPU"), ("gpus", "GPU")):
        if used := findings.used(kind):
            sentences.append(f"Its trials used {words.duration(used)} of {noun} time.")
        if used and (saved := findings.saved(kind)):
            sentences.append(
                f"Pruning saved about {words.duration(saved)}, or {saved / (saved + used):.0%}, "
                "judging by each pruned trial's pace."
            )
    yield Paragraph([" ".join(sentences)])
    yield from _figure("timeline", "When each trial ran, and on what.", timeline)


def trial_page(findings: Findings, trial: TrialRecord, folder: Path) -> Iterator[Block]:
    """`folder` holds what Guild has published of it."""
    yield Heading(f"Trial {trial.run.short_id}", 1)
    yield Paragraph([Link(f"Search {findings.search.run.short_id}", "../..", True)])
    value = trial.value(findings.search.data.rank_by)
    yield Paragraph([
        f"{words.outcome(trial).capitalize()}, with {trial.objective.name} = {value:.6g} after "
        f"{amount(trial.data.steps, 'step')} and {words.duration(trial.seconds)}."
    ])  # fmt: skip
    if label := trial.run.get("label"):
        yield Paragraph([f"Label: {findings.masked(str(label))}"])
    yield from _flags(findings, trial)
    yield from _figure("curves", "Its scalars by step.", plots.scalars(trial))
    if lines := trial.run.last_lines(_OUTPUT_LINES):
        yield Heading("The end of its output")
        yield Code(findings.masked("\n".join(map(words.printable, lines))))
    yield Heading("Files")
    files = sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
    yield Table(["published by Guild"], [[Link(name, name)] for name in files])
