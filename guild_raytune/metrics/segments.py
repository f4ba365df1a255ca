"""Cuts a trial's curve into a segment for each training, and tells which model each keeps."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from guild_raytune.core.objective import Objective
from guild_raytune.core.statements import BOUNDARIES, Says, Statement


@dataclass
class Segment:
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
        if held := self.closings(Says.HOLDS):
            back = int(held[-1].value or 0)
            return max(self.start + 1, self.end - back), held[-1].evidence if back else "", False
        if earlier := self.said(Says.KEPT_EARLIER):
            step, statement = earlier[-1]
            named = max(self.start + 1, step - int(statement.value or 0))
            # A script may print its epochs from 1, and then name one by its index from 0.
            bests = {best, *self.peaks}
            is_off = named + 1 in bests and named not in bests
            return named + 1 if is_off else named, statement.evidence, False
        if kept := self.said(Says.KEPT):
            step, statement = kept[-1]
            return step, statement.evidence, False
        if self.last_save and (restored := self.said(Says.RESTORED)):
            return self.last_save, restored[0][1].evidence, False
        for statement in self.closings(Says.KEPT_BY):
            value = statement.value or 0
            shorter = {round(value, digits) for digits in range(2, 7)}  # as its steps may print it
            for step, values in self.peaks.items():
                is_near = any(abs(each - value) <= statement.rounding for each in values)
                if is_near or shorter.intersection(values):
                    return step, statement.evidence, True
        if not best:
            return None
        if declared := self.said(Says.KEEPS_BEST):
            return best, declared[0][1].evidence, False
        if self._saves_gains(objective) and not self.is_opened_by(Says.NEW_MODEL, Says.SAME_MODEL):
            return best, f"{saves[0][1].evidence or 'it saves'} only after a gain", False
        if self.closings(Says.KEEPS_LAST):
            return None
        if closings := self.closings(Says.BEST):
            return best, closings[0].evidence, False
        if stops := self.said(Says.STOPS_EARLY):
            return best, stops[0][1].evidence, True
        return None

    def _saves_gains(self, objective: Objective) -> bool:
        """After each step that is the best so far, and after no other. There must be another."""
        losses = list(map(objective.loss, self.curve))
        bests = itertools.pairwise(itertools.accumulate(losses, min))
        gains = {n for n, (before, now) in enumerate(bests, self.start + 2) if now < before}
        saves = {step for step, _ in self.said(Says.SAVED)} - {self.start + 1}
        return len(saves) > 1 and saves == gains and len(gains) < len(losses) - 1


def cut(curve: Sequence[float], statements: list[tuple[int, Statement]]) -> list[Segment]:
    """An attempt that resumes states its fold again, which begins nothing."""
    start = max((n for n, each in statements if each.says == Says.BATCHES), default=0)
    refits = (n for n, each in statements if each.says == Says.REFIT and n > start)
    end = next(refits, len(curve))
    openings: dict[int, list[Statement]] = {start: []}
    fold = None
    for step, statement in statements:
        if statement.says == Says.FOLD and statement.value == fold:
            continue
        fold = statement.value if statement.says == Says.FOLD else fold
        if statement.says in BOUNDARIES and start <= step < end:
            openings.setdefault(step, []).append(statement)
    spans = itertools.pairwise([*openings, end])
    trainings = [Segment(a, curve[a:b], openings[a], []) for a, b in spans if a < b]
    rest = iter(trainings)
    current, last_save = next(rest, None), 0
    for step, statement in statements:
        while current and step > current.end:
            current = next(rest, None)
        if current and step > current.start:
            current.statements.append((step, statement))
            if statement.says in (Says.SAVED, Says.KEPT):
                last_save = step
            current.last_save = last_save
    return trainings


def folds(trainings: list[Segment]) -> tuple[list[Segment], str, bool]:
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
