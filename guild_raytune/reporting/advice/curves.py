"""Advice from the learning curves: early steps that mislead, and a lead within the noise."""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence

from guild_raytune.core import ranks
from guild_raytune.core.rule import FOLDS
from guild_raytune.plan.plan import Plan
from guild_raytune.reporting import spread
from guild_raytune.search.ranking import Score
from guild_raytune.store.search import SearchRecord
from guild_raytune.store.trial import TrialRecord

_LEAST_CURVES, _MOST_CURVES = 8, 60
_LEAST_STEPS = 6


def advice(search: SearchRecord, plan: Plan, scores: Sequence[Score[TrialRecord]]) -> Iterator[str]:
    whole = [each for each in scores if not each.is_partial]
    if plan.scheduler.trusts_early_ranks and len(whole) >= _LEAST_CURVES:
        yield from _early_steps(plan, whole[:: 1 + len(whole) // _MOST_CURVES])
    if len(whole) < 2:
        return
    if len(plan.members) > 1:
        if spread.is_within_noise(spread.of(search)):
            flag = plan.options.average_over
            yield f"The gap between the two leaders is within the noise. Give {flag} more values."
    elif FOLDS not in search.rule.names:
        noise, gap = _noise(*map(_curve, whole[:2])), abs(whole[0].value - whole[1].value)
        if gap < 2 * noise:
            yield (
                f"The two leaders are {gap:.2g} apart, and that gap varies by {noise:.2g} from "
                f"step to step. {_confirm_advice(search, plan)}"
            )


def _confirm_advice(search: SearchRecord, plan: Plan) -> str:
    """A seed with which a leader has been chosen would flatter it."""
    name = next((flag for flag in plan.flags if "seed" in flag), "seed")
    searches = (search, *search.confirmations)
    used = {repr(trial.data.flags.get(name)) for each in searches for trial in each.trials}
    first = next(n for n in itertools.count(1) if used.isdisjoint(map(repr, range(n, n + 5))))
    seeds = f"{name}='range[{first}:{first + 4}]'"
    opening = "To tell them apart" if name in plan.flags else "If the script takes a seed, try"
    return f"{opening}: guild run raytune:confirm search={search.run.short_id} {seeds}"


def _curve(score: Score[TrialRecord]) -> list[float]:
    return [scalar.value for scalar in score.trials[0].journal.objective()]


def _noise(first: list[float], second: list[float]) -> float:
    """Of the gap between two curves near their ends, if it goes both up and down there."""
    steps = min(len(first), len(second))
    gaps = [a - b for a, b in zip(first[-steps:], second[-steps:], strict=False)]
    if len(gaps) < _LEAST_STEPS or not all(map(math.isfinite, gaps)):
        return 0
    changes = [
        after - before for before, after in itertools.pairwise(gaps[len(gaps) // 2 - 1 :][-20:])
    ]
    return statistics.stdev(changes) / math.sqrt(2) if min(changes) < 0 < max(changes) else 0


def _early_steps(plan: Plan, whole: Sequence[Score[TrialRecord]]) -> Iterator[str]:
    curves, finals = list(map(_curve, whole)), [each.value for each in whole]
    first, steps = plan.options.grace_period, min(map(len, curves))

    def agreement(step: int) -> float:
        return ranks.correlation([curve[step - 1] for curve in curves], finals)

    if steps <= max(first, 2) or len(set(finals)) < 2:
        return
    # Even the high end of its 90% interval must be low, since survivors are more alike than most.
    if agreement(first) < math.tanh(math.atanh(0.5) - 1.64 / math.sqrt(len(curves) - 3)):
        later = range(first + 1, steps, 1 + steps // 200)
        trusted = next((step for step in later if agreement(step) > 0.7), None)
        remedy = f", or grace-period={trusted}" if trusted else ""
        yield (
            f"The ranks at step {first} did not predict the final ranks, so stopping trials there "
            f"can drop the best. Use scheduler=auto{remedy}."
        )
