"""What a trial is worth under each rule, and which rules its script points to."""

import math
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from guild_raytune.core import measurements, metric_names
from guild_raytune.core.objective import Objective
from guild_raytune.core.rule import BEST, CLOSING, FOLDS, KEPT, LAST, MEAN, Values
from guild_raytune.core.scalars import Scalar
from guild_raytune.core.statements import CLOSINGS, Says, Statement
from guild_raytune.metrics import counters, noise, segments
from guild_raytune.metrics.segments import Segment

_MOST_OTHERS = 50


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
        kept_by = {each.value for _, each in self.statements if each.says == Says.KEPT_BY}
        for name in self.metrics_at(1):
            is_higher_better = metric_names.is_higher_better(name)
            is_other_data = metric_names.split_of(name) in (metric_names.TRAIN, metric_names.TEST)
            series = self.others[name][: len(self.curve)].tolist()
            if is_higher_better is None:  # only the script can say which end is the best
                bests = kept_by & {min(series), max(series)}
            else:
                bests = {max(series) if is_higher_better else min(series)}
            for best in bests if not is_other_data else ():
                if best is not None and math.isfinite(best):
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


def of(record: Record, objective: Objective, keeps_best: bool = False) -> Values:
    """`keeps_best` is for a running trial, whose folds may show that only once it has ended."""
    if not (trainings := segments.cut(record.curve, record.statements)):
        return Values()
    curve, final = record.curve, trainings[-1]
    if len(trainings) == 1:
        final.peaks = record.peaks()
    has_framework = any(t.is_opened_by(Says.NEW_MODEL, Says.SAME_MODEL) for t in trainings)
    declared = [each for _, each in record.statements if each.says == Says.KEEPS_BEST]
    folds, why_folds, is_guess = segments.folds(trainings)

    start, best_of_final = trainings[0].start, final.best_step(objective) or final.end
    best = Segment(start, curve[start : final.end], [], []).best_step(objective) or final.end
    # A plain script may keep its best model and not say so. A framework says.
    may_keep_best = not (has_framework or final.closings(Says.KEEPS_LAST))
    unsaid = best_of_final if declared or may_keep_best else final.end
    by_default = unsaid, declared[0].evidence if declared else "", False
    kept, why_kept, is_kept_a_guess = final.kept(objective) or by_default
    steps = {LAST: final.end, KEPT: kept, BEST: best}
    by_rule = {rule: curve[step - 1] for rule, step in steps.items()}
    by_rule[MEAN] = noise.mean(final.curve[-math.ceil(len(final.curve) / 10) :])
    each_fold = []
    if len(folds) > 1:
        keeps_best |= bool(declared) or (not has_framework and _are_patient(folds, objective))
        each_fold = [_value(fold, folds[0], curve, objective, keeps_best) for fold in folds]
        by_rule[FOLDS] = noise.mean(each_fold)

    deviation = noise.deviation(final.curve)
    why_mean = noise.why_noisy(final.curve, deviation, objective, record.counts_episodes)
    evidence = {KEPT: why_kept, FOLDS: why_folds, MEAN: why_mean}
    closing = _closing(folds if why_folds else [final])
    if closing and not (closing.says == Says.BEST and final.closings(Says.KEEPS_LAST, Says.HOLDS)):
        by_rule[CLOSING], evidence[CLOSING] = _exact(closing, by_rule), closing.evidence
        if same := [step for rule, step in steps.items() if by_rule[rule] == by_rule[CLOSING]]:
            steps[CLOSING] = same[0]
    for statement in final.closings(Says.FINAL):
        by_rule[LAST] = _exact(statement, by_rule)

    diverged = _why_diverged(final, objective)
    unsound = [r for r in (CLOSING, FOLDS) if evidence.get(r) and not math.isfinite(by_rule[r])]
    if unsound:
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
        deviation,
        sum(filter(math.isfinite, curve)),
        each_fold,
        record.metrics_at(kept) if kept < len(curve) and not why_folds else {},
    )


def _why_diverged(training: Segment, objective: Objective) -> str:
    if not math.isfinite(training.curve[-1]):
        return f"{objective.name} = {training.curve[-1]}"
    return next((each.evidence for each in training.closings(Says.DIVERGED)), "")


def _are_patient(folds: list[Segment], objective: Objective) -> bool:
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
    fold: Segment,
    first: Segment,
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


def _closing(folds: list[Segment]) -> Statement | None:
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
