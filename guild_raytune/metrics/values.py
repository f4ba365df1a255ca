"""What a trial is worth under each rule, and which rules its script points to."""

import itertools
import math
import statistics
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from guild_raytune.core import metric_names
from guild_raytune.core.objective import Objective
from guild_raytune.core.rule import BEST, CLOSING, FOLDS, KEPT, LAST, MEAN, Values
from guild_raytune.core.scalars import Scalar
from guild_raytune.core.statements import BOUNDARIES, CLOSINGS, Says, Statement
from guild_raytune.metrics import counters

_LEAST_EPISODES, _LEAST_NOISY_STEPS = 10, 30
_NOISE_WINDOW = 20  # steps, at least
_LEAST_BENDS = 5  # with fewer, noise cannot be told from the shape of a curve
_LEAST_NOISE = 0.05  # as a share of the value


@dataclass
class Record:
    """A trial's curve, and each statement with the number of steps before it."""

    curve: "array[float]" = field(default_factory=lambda: array("d"))
    statements: list[tuple[int, Statement]] = field(default_factory=list)
    counts_episodes: bool = False

    def add(self, scalars: Iterable[Scalar]) -> None:
        for scalar in scalars:
            if scalar.statement:
                self.statements.append((len(self.curve), scalar.statement))
            elif scalar.step:
                self.curve.append(scalar.value)
                if scalar.counters and scalar.counters[-1][0] == counters.EPISODE:
                    self.counts_episodes = True

    def until(self, steps: int) -> "Record":
        """A copy, without what was stated at the end of an attempt that got no further."""
        ends = (*CLOSINGS, Says.DIVERGED)
        stated = [(n, s) for n, s in self.statements if n < steps or s.says not in ends]
        kept = [(n, s) for n, s in stated if n <= steps and steps]
        return Record(self.curve[:steps], kept, self.counts_episodes)


@dataclass
class _Training:
    start: int  # steps before it
    curve: Sequence[float]
    opening: list[Statement]
    statements: list[tuple[int, Statement]]  # by the steps of the whole trial

    @property
    def end(self) -> int:
        return self.start + len(self.curve)

    def said(self, *kinds: Says) -> list[tuple[int, Statement]]:
        return [(step, each) for step, each in self.statements if each.says in kinds]

    def closings(self, *kinds: Says) -> list[Statement]:
        return [each for step, each in self.said(*kinds) if step == self.end]

    def is_opened_by(self, *kinds: Says) -> bool:
        return any(each.says in kinds for each in self.opening)

    def best_step(self, objective: Objective) -> int | None:
        finite = (n for n, value in enumerate(self.curve) if math.isfinite(value))
        best = min(finite, key=lambda n: objective.loss(self.curve[n]), default=None)
        return None if best is None else self.start + best + 1

    def kept(self, objective: Objective) -> tuple[int, str] | None:
        """The step whose model the script keeps, if it says so, and how it says that."""
        for step, statement in self.said(Says.KEPT)[-1:]:
            return step, statement.evidence
        told = [each for _, each in self.said(Says.KEEPS_BEST)] + self.closings(Says.BEST)
        best = self.best_step(objective) if told else None
        return (best, told[0].evidence) if best else None


def of(record: Record, objective: Objective) -> Values:
    if not (trainings := _trainings(record)):
        return Values()
    curve, final = record.curve, trainings[-1]
    has_framework = any(t.is_opened_by(Says.NEW_MODEL, Says.SAME_MODEL) for t in trainings)
    declared = [each for _, each in record.statements if each.says == Says.KEEPS_BEST]
    folds, why_folds, is_guess = _folds(trainings)

    start, best_of_final = trainings[0].start, final.best_step(objective) or final.end
    best = _Training(start, curve[start:], [], []).best_step(objective) or final.end
    # A plain script may keep its best model and not say so. A framework says.
    unsaid = best_of_final if declared or not has_framework else final.end
    kept, why_kept = final.kept(objective) or (unsaid, declared[0].evidence if declared else "")
    steps = {LAST: final.end, KEPT: kept, BEST: best}
    by_rule = {rule: curve[step - 1] for rule, step in steps.items()}
    by_rule[MEAN] = _mean(final.curve[-math.ceil(len(final.curve) / 10) :])
    if len(folds) > 1:
        keeps_best = bool(declared) or (not has_framework and _are_patient(folds, objective))
        by_rule[FOLDS] = _mean([_value(f, folds[0], curve, objective, keeps_best) for f in folds])

    noise = _noise(final.curve)
    why_mean = _why_noisy(final.curve, noise, objective, record.counts_episodes)
    evidence = {KEPT: why_kept, FOLDS: why_folds, MEAN: why_mean}
    if closing := _closing(folds if why_folds else [final]):
        by_rule[CLOSING], evidence[CLOSING] = _exact(closing, by_rule), closing.evidence
        if same := [step for rule, step in steps.items() if by_rule[rule] == by_rule[CLOSING]]:
            steps[CLOSING] = same[0]
    for statement in final.closings(Says.FINAL):
        by_rule[LAST] = _exact(statement, by_rule)

    if diverged := _why_diverged(final, objective):
        is_restored = has_framework and final.said(Says.KEPT) and not why_folds
        by_rule = {KEPT: by_rule[KEPT]} if is_restored else {}
    return Values(
        {rule: value for rule, value in by_rule.items() if math.isfinite(value)},
        steps,
        {rule: text for rule, text in evidence.items() if text},
        [FOLDS] if is_guess else [],
        None if has_framework or why_folds else final.end - kept,
        diverged,
        noise,
        sum(filter(math.isfinite, curve)),
    )


def _why_diverged(training: _Training, objective: Objective) -> str:
    if not math.isfinite(training.curve[-1]):
        return f"{objective.name} = {training.curve[-1]}"
    return next((each.evidence for each in training.closings(Says.DIVERGED)), "")


def _mean(values: Sequence[float]) -> float:
    return statistics.mean(values) if all(map(math.isfinite, values)) else math.nan


def _trainings(record: Record) -> list[_Training]:
    """An attempt that resumes states its fold again, which begins nothing."""
    start = max((n for n, each in record.statements if each.says == Says.BATCHES), default=0)
    openings: dict[int, list[Statement]] = {start: []}
    fold = None
    for step, statement in record.statements:
        if statement.says == Says.FOLD and statement.value == fold:
            continue
        fold = statement.value if statement.says == Says.FOLD else fold
        if statement.says in BOUNDARIES and start <= step < len(record.curve):
            openings.setdefault(step, []).append(statement)
    spans = itertools.pairwise([*openings, len(record.curve)])
    trainings = [_Training(a, record.curve[a:b], openings[a], []) for a, b in spans if a < b]
    rest = iter(trainings)
    current = next(rest, None)
    for step, statement in record.statements:
        while current and step > current.end:
            current = next(rest, None)
        if current and step > current.start:
            current.statements.append((step, statement))
    return trainings


def _folds(trainings: list[_Training]) -> tuple[list[_Training], str, bool]:
    """The last training of each fold, why they are folds, and whether that is a guess.

    Where only the count begins again, it may be a second stage of one model. Then the curve goes
    on from where it was, and does not go back to where it began.
    """
    pairs = list(itertools.pairwise(trainings))
    for kind, why in ((Says.FOLD, "it names {} folds"), (Says.NEW_MODEL, "it trains {} models")):
        if ends := [before for before, after in pairs if after.is_opened_by(kind)]:
            return [*ends, trainings[-1]], why.format(len(ends) + 1), kind != Says.FOLD
    pairs = [pair for pair in pairs if pair[1].is_opened_by(Says.RESTART)]
    if any(each.is_opened_by(Says.SAME_MODEL) for each in trainings) or not pairs:
        return trainings[-1:], "", False
    returns = sum(
        abs(after.curve[0] - before.curve[0]) < abs(after.curve[0] - before.curve[-1])
        for before, after in pairs
    )
    if 2 * returns < len(pairs):
        return trainings, "", True
    return trainings, f"its curve starts from the beginning {len(trainings)} times", True


def _are_patient(folds: list[_Training], objective: Objective) -> bool:
    if any(each.closings(Says.BEST) for each in folds[:-1]):
        return True
    ends = ((len(f.curve), f.end - (f.best_step(objective) or f.end)) for f in folds)
    return bool(patience(list(ends)))


def patience(ends: Sequence[tuple[int, int]]) -> int | None:
    """Takes each training's length and its steps since its best. If all but the longest have
    ended equally long after their best, a count of steps without a gain has ended them."""
    longest = max(length for length, _ in ends)
    waits = {since for length, since in ends if length < longest}
    if len(waits) != 1 or not (wait := waits.pop()) or any(since > wait for _, since in ends):
        return None
    return wait if sum(since == wait for _, since in ends) > 1 else None


def _value(
    fold: _Training,
    first: _Training,
    curve: Sequence[float],
    objective: Objective,
    keeps_best: bool,
) -> float:
    """Of one fold. The last one's own closing line comes before any that is of the whole."""
    kinds = (Says.FINAL, Says.CLOSING, Says.BEST)
    step = (fold.best_step(objective) if keeps_best else None) or fold.end
    step, _ = fold.kept(objective) or (step, "")
    if own := fold.closings(*kinds)[: len(first.closings(*kinds))]:
        return _exact(own[-1], {KEPT: curve[step - 1]})
    return curve[step - 1]


def _closing(folds: list[_Training]) -> Statement | None:
    """The statement of the whole trial's result."""
    first, final = folds[0], folds[-1]
    if len(folds) == 1:
        return next(reversed(final.closings(Says.AVERAGE) or final.closings(*CLOSINGS)), None)
    for kinds in ((Says.AVERAGE,), (Says.FINAL, Says.CLOSING)):
        if beyond_each_folds := final.closings(*kinds)[len(first.closings(*kinds)) :]:
            return beyond_each_folds[-1]
    return None


def _exact(statement: Statement, known: dict[str, float]) -> float:
    """A printed result is rounded. A known value with those digits has the rest."""
    assert statement.value is not None
    rules = (rule for rule in (FOLDS, KEPT, LAST, BEST) if rule in known)
    alike = (known[r] for r in rules if abs(known[r] - statement.value) <= statement.rounding)
    return next(alike, statement.value)


def _noise(curve: Sequence[float]) -> float:
    """From second differences, which a steady trend leaves at zero."""
    tail = curve[-max(_NOISE_WINDOW, min(200, len(curve) // 10)) :]
    bends = [abs(a - 2 * b + c) for a, b, c in zip(tail, tail[1:], tail[2:], strict=False)]
    if len(bends) < _LEAST_BENDS or not all(map(math.isfinite, bends)):
        return 0
    return statistics.median(bends) / 1.65  # the deviation, for normal noise


def _why_noisy(curve: Sequence[float], noise: float, objective: Objective, counted: bool) -> str:
    """An evaluation measures the model that the script has at that step, however much it varies."""
    name = set(metric_names.words(objective.name))
    if metric_names.split_of(objective.name) not in (None, metric_names.TRAIN):
        return ""
    is_episode = (counted and noise > 0) or not name.isdisjoint(["episode", "episodic"])
    if is_episode and len(curve) >= _LEAST_EPISODES and name.isdisjoint(["mean", "avg", "average"]):
        return "each value is that of one episode"
    if len(curve) < _LEAST_NOISY_STEPS:
        return ""
    size = max(_NOISE_WINDOW, len(curve) // 10) // 2
    before, level = _mean(curve[-2 * size : -size]), _mean(curve[-size:])
    if noise > max(abs(level - before), _LEAST_NOISE * abs(level)):
        return f"single values vary by {noise:.2g}, which is more than the curve still changes"
    return ""
