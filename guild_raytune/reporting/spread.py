"""How much the trials of a configuration differ, under `average-over` and `raytune:confirm`."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from guild_raytune.core.text import amount
from guild_raytune.search.ranking import Score
from guild_raytune.store.search import SearchRecord
from guild_raytune.store.trial import TrialRecord


@dataclass(frozen=True)
class Spread:
    score: Score[TrialRecord]
    values: list[float]  # in the order of the flag's values

    @property
    def cells(self) -> tuple[str, str, str]:
        """The mean, the deviation, and the 95% interval of the mean."""
        mean, margin = self.score.value, _margin(self.values)
        interval = f"{mean - margin:.4g} to {mean + margin:.4g}"
        return f"{mean:.4g}", f"{statistics.stdev(self.values):.2g}", interval


def of(search: SearchRecord) -> list[Spread]:
    """Of the configurations that could win, the best first."""
    scores = search.scores() if search.data.members > 1 else []
    return [
        Spread(each, _values(search, each))
        for each in scores
        if each.is_feasible and not each.is_partial
    ]


def _values(search: SearchRecord, score: Score[TrialRecord]) -> list[float]:
    """A confirmation of a search over folds has a trial for each fold, within each of its seeds."""
    values = [trial.data.value(search.rule) or 0.0 for trial in score.trials]
    folds = len(values) // _count(search)
    return [statistics.mean(values[at : at + folds]) for at in range(0, len(values), folds)]


def _count(search: SearchRecord) -> int:
    plan = search.plan
    return len(plan.flags[plan.averaged[0]]) if plan else search.data.members


def heading(search: SearchRecord) -> str:
    flag, *folds = search.plan.averaged if search.plan else ["a flag"]
    text = f"{search.goals.objective.name} over {amount(_count(search), 'value')} of {flag}"
    return text + (f", each the mean over {' and '.join(folds)}" if folds else "")


def is_within_noise(rows: Sequence[Spread]) -> bool:
    """A paired t-test at 5%, since both configurations ran with the same values of the flag."""
    gaps = _gaps(rows)
    return abs(statistics.mean(gaps)) <= _margin(gaps)


def conclusions(search: SearchRecord) -> Iterator[str]:
    rows, plan = of(search), search.plan
    if rows and plan and all(len(set(row.values)) == 1 for row in rows):
        yield (
            f"Each value of {plan.options.average_over} gave the same result, so this shows "
            "nothing about the noise. Check that the script reads that flag."
        )
    elif len(rows) > 1:
        gaps, verb = _gaps(rows), "cannot" if is_within_noise(rows) else "can"
        yield (
            f"The leader {verb} be told from the next: it is ahead by "
            f"{abs(statistics.mean(gaps)):.2g}, give or take {_margin(gaps):.2g} (95%)."
        )
    if plan and plan.confirms:
        if lost := plan.configurations - len(rows):
            count = amount(lost, "configuration")
            yield f"Left out: {count} that failed, did not finish or missed a requirement."
        if rows:
            word = "also" if rows[0].score.position == 0 else "not"
            yield f"The leader is {word} the winner of search {plan.confirms[:8]}."


def _gaps(rows: Sequence[Spread]) -> list[float]:
    return [ahead - behind for ahead, behind in zip(rows[0].values, rows[1].values, strict=True)]


def _margin(values: Sequence[float]) -> float:
    """Half the width of Student's 95% interval for their mean."""
    from scipy.special import stdtrit

    count = len(values)
    return float(stdtrit(count - 1, 0.975)) * statistics.stdev(values) / math.sqrt(count)
