"""What a trial is worth under each rule, and which rules its script points to."""

import itertools
import math
import statistics
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from guild_raytune.core import measurements, metric_names
from guild_raytune.core.objective import Objective
from guild_raytune.core.rule import BEST, CLOSING, FOLDS, KEPT, LAST, MEAN, Values
from guild_raytune.core.scalars import Scalar
from guild_raytune.core.statements import BOUNDARIES, CLOSINGS, Says, Statement
from guild_raytune.metrics import counters

_MOST_OTHERS = 50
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
    others: "dict[str, array[float]]" = field(default_factory=dict)  # the other metrics

    def add(self, scalars: Iterable[Scalar]) -> None:
        for scalar in scalars:
            if scalar.statement:
                self.statements.append((len(self.curve), scalar.statement))
            elif scalar.step:
                self.curve.append(scalar.value)
                if scalar.counters and counters.names(scalar.counters)[-1:] == [counters.EPISODE]:
                    self.counts_episodes = True
            elif scalar.name in self.others or len(self.others) < _MOST_OTHERS:
                self.others.setdefault(scalar.name, array("d")).append(scalar.value)

    def peaks(self) -> dict[int, list[float]]:
        """The steps at which another metric of the validation is at its best, with those values."""
        found: dict[int, list[float]] = {}
        for name in self.metrics_at(1):
            is_higher_better = metric_names.is_higher_better(name)
            is_other_data = metric_names.split_of(name) in (metric_names.TRAIN, metric_names.TEST)
            if is_higher_better is not None and not is_other_data:
                series = self.others[name][: len(self.curve)].tolist()
                best = max(series) if is_higher_better else min(series)
                if math.isfinite(best):
                    found.setdefault(series.index(best) + 1, []).append(best)
        return found

    def metrics_at(self, step: int) -> dict[str, float]:
        """Of those that the script gives once for each step, and perhaps once more at its end."""
        steps, own = len(self.curve), (n for n in self.others if n not in measurements.NAMES)
        return {n: self.others[n][step - 1] for n in own if 0 <= len(self.others[n]) - steps <= 1}

    @property
    def first_fold_steps(self) -> float:
        """Infinite until a second has begun."""
        kinds = (Says.FOLD, Says.NEW_MODEL, Says.RESTART)
        return next((n for n, each in self.statements if n and each.says in kinds), math.inf)

    def until(self, steps: int) -> "Record":
        """A copy, without what was stated at the end of an attempt that got no further."""
        ends = (*CLOSINGS, Says.DIVERGED)
        stated = [(n, s) for n, s in self.statements if n < steps or s.says not in ends]
        kept = [(n, s) for n, s in stated if n <= steps and steps]
        others = {n: each[:steps] for n, each in self.others.items() if len(each) >= steps}
        return Record(self.curve[:steps], kept, self.counts_episodes, others)


@dataclass
class _Training:
    start: int  # steps before it
    curve: Sequence[float]
    opening: list[Statement]
    statements: list[tuple[int, Statement]]  # by the steps of the whole trial
    peaks: dict[int, list[float]] = field(default_factory=dict)
    last_save: int = 0  # the step, which may be of an earlier stage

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

    def kept(self, objective: Objective) -> tuple[int, str, bool] | None:
        """The step whose model the script keeps, what shows that, and whether it is a guess."""
        best, saves = self.best_step(objective), self.said(Says.SAVED)
        for step, statement in self.said(Says.KEPT_EARLIER)[-1:]:
            named = max(self.start + 1, step - int(statement.value or 0))
            # A script may print its epochs from 1, and then name one by its index from 0.
            bests = {best, *self.peaks}
            is_off = named + 1 in bests and named not in bests
            return named + 1 if is_off else named, statement.evidence, False
        for step, statement in self.said(Says.KEPT)[-1:]:
            return step, statement.evidence, False
        if self.last_save and (restored := self.said(Says.RESTORED)):
            return self.last_save, restored[0][1].evidence, False
        for statement in self.closings(Says.KEPT_BY):
            for step, values in self.peaks.items():
                if any(abs(each - (statement.value or 0)) <= statement.rounding for each in values):
                    return step, statement.evidence, True
        if not best:
            return None
        for _, statement in self.said(Says.KEEPS_BEST):
            return best, statement.evidence, False
        if self._saves_gains(objective) and not self.is_opened_by(Says.NEW_MODEL, Says.SAME_MODEL):
            return best, f"{saves[0][1].evidence or 'it saves'} only after a gain", False
        if self.closings(Says.KEEPS_LAST):
            return None
        for statement in self.closings(Says.BEST):
            return best, statement.evidence, False
        for _, statement in self.said(Says.STOPS_EARLY):
            return best, statement.evidence, True
        return None

    def _saves_gains(self, objective: Objective) -> bool:
        """After each step that is the best so far, and after no other. There must be another."""
        losses = list(map(objective.loss, self.curve))
        bests = itertools.pairwise(itertools.accumulate(losses, min))
        gains = {n for n, (before, now) in enumerate(bests, self.start + 2) if now < before}
        saves = {step for step, _ in self.said(Says.SAVED)} - {self.start + 1}
        return len(saves) > 1 and saves == gains and len(gains) < len(losses) - 1


def of(record: Record, objective: Objective) -> Values:
    if not (trainings := _trainings(record)):
        return Values()
    curve, final = record.curve, trainings[-1]
    if len(trainings) == 1:
        final.peaks = record.peaks()
    has_framework = any(t.is_opened_by(Says.NEW_MODEL, Says.SAME_MODEL) for t in trainings)
    declared = [each for _, each in record.statements if each.says == Says.KEEPS_BEST]
    folds, why_folds, is_guess = _folds(trainings)

    start, best_of_final = trainings[0].start, final.best_step(objective) or final.end
    best = _Training(start, curve[start : final.end], [], []).best_step(objective) or final.end
    # A plain script may keep its best model and not say so. A framework says.
    may_keep_best = not (has_framework or final.closings(Says.KEEPS_LAST))
    unsaid = best_of_final if declared or may_keep_best else final.end
    by_default = unsaid, declared[0].evidence if declared else "", False
    kept, why_kept, is_kept_a_guess = final.kept(objective) or by_default
    steps = {LAST: final.end, KEPT: kept, BEST: best}
    by_rule = {rule: curve[step - 1] for rule, step in steps.items()}
    by_rule[MEAN] = _mean(final.curve[-math.ceil(len(final.curve) / 10) :])
    each_fold = []
    if len(folds) > 1:
        keeps_best = bool(declared) or (not has_framework and _are_patient(folds, objective))
        each_fold = [_value(fold, folds[0], curve, objective, keeps_best) for fold in folds]
        by_rule[FOLDS] = _mean(each_fold)

    noise = _noise(final.curve)
    why_mean = _why_noisy(final.curve, noise, objective, record.counts_episodes)
    evidence = {KEPT: why_kept, FOLDS: why_folds, MEAN: why_mean}
    closing = _closing(folds if why_folds else [final])
    if closing and not (closing.says == Says.BEST and final.closings(Says.KEEPS_LAST)):
        by_rule[CLOSING], evidence[CLOSING] = _exact(closing, by_rule), closing.evidence
        if same := [step for rule, step in steps.items() if by_rule[rule] == by_rule[CLOSING]]:
            steps[CLOSING] = same[0]
    for statement in final.closings(Says.FINAL):
        by_rule[LAST] = _exact(statement, by_rule)

    diverged = _why_diverged(final, objective)
    if unsound := [
        r for r in (CLOSING, FOLDS) if evidence.get(r) and not math.isfinite(by_rule[r])
    ]:
        by_rule, diverged = {}, f"{objective.name} = {by_rule[unsound[0]]}"
    elif diverged:
        is_restored = (has_framework and why_kept) or final.closings(Says.BEST)
        by_rule = {r: by_rule[r] for r in (CLOSING, KEPT) if is_restored and evidence.get(r)}
    return Values(
        {rule: value for rule, value in by_rule.items() if math.isfinite(value)},
        steps,
        {rule: text for rule, text in evidence.items() if text},
        [rule for rule, flag in ((FOLDS, is_guess), (KEPT, is_kept_a_guess)) if flag],
        None if has_framework or why_folds else final.end - kept,
        diverged,
        noise,
        sum(filter(math.isfinite, curve)),
        each_fold,
        record.metrics_at(kept) if kept < len(curve) and not why_folds else {},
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
    refits = (n for n, each in record.statements if each.says == Says.REFIT and n > start)
    end = next(refits, len(record.curve))
    openings: dict[int, list[Statement]] = {start: []}
    fold = None
    for step, statement in record.statements:
        if statement.says == Says.FOLD and statement.value == fold:
            continue
        fold = statement.value if statement.says == Says.FOLD else fold
        if statement.says in BOUNDARIES and start <= step < end:
            openings.setdefault(step, []).append(statement)
    spans = itertools.pairwise([*openings, end])
    trainings = [_Training(a, record.curve[a:b], openings[a], []) for a, b in spans if a < b]
    rest = iter(trainings)
    current, last_save = next(rest, None), 0
    for step, statement in record.statements:
        while current and step > current.end:
            current = next(rest, None)
        if current and step > current.start:
            current.statements.append((step, statement))
            if statement.says in (Says.SAVED, Says.KEPT):
                last_save = step
            current.last_save = last_save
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
    pairs = [
        (a, b) for a, b in pairs if b.is_opened_by(Says.RESTART) and not a.closings(Says.STAGE)
    ]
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
    step, *_ = fold.kept(objective) or (step,)
    if own := fold.closings(*kinds)[: len(first.closings(*kinds))]:
        return _exact(own[-1], {KEPT: curve[step - 1]})
    return curve[step - 1]


def _closing(folds: list[_Training]) -> Statement | None:
    """The statement of the whole trial's result."""
    *earlier, final = folds
    if len(folds) == 1:
        return next(reversed(final.closings(Says.AVERAGE) or final.closings(*CLOSINGS)), None)
    for kinds in ((Says.AVERAGE,), (Says.FINAL, Says.CLOSING)):
        usual = max(len(each.closings(*kinds)) for each in earlier)
        if beyond_each_folds := final.closings(*kinds)[usual:]:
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
