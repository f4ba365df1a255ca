"""Ranks the completed trials under each other plausible reading, where the script settles none."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from guild_raytune.core.metric_names import TEST, TRAIN, split_of, words
from guild_raytune.core.rule import BEST, FOLDS, KEPT, LAST, MEAN, Rule
from guild_raytune.search.trial_state import TrialData

Members = Sequence[TrialData]
Way = Rule | str  # of reading a trial: by another rule, or by the last value of another series

# The best or the last of values that are mostly noise is luck, so `mean` has no rival.
_RIVAL_RULES = {LAST: (BEST, MEAN), KEPT: (LAST,), FOLDS: (LAST,)}
_NOISES = 3  # by which each winner must beat the other, under its own reading
_LEAST_SHARE = 0.02  # of the value, likewise
_NOT_RIVALS = set("best min max std running batch step highest lowest baseline".split())


@dataclass(frozen=True)
class OtherWinner:
    trials: Members
    way: Way
    value: float  # read in that way


def find(leaders: Sequence[Members], rule: Rule) -> list[OtherWinner]:
    """`leaders` are the completed configurations that could win, the best first."""
    if len(leaders) < 2 or rule.is_settled:
        return []
    ways: list[Way] = [Rule((name,)) for name in _RIVAL_RULES.get(rule.name, ())]
    if rule.name == LAST:
        ways += _rival_series(leaders[0][0])
    found: dict[str, OtherWinner] = {}
    for other in filter(None, (_winner(leaders, rule, way) for way in ways)):
        found.setdefault(other.trials[0].id, other)
    return list(found.values())


def _rival_series(trial: TrialData) -> Iterator[str]:
    """Such as `ema/val_loss` beside `val_loss`. A part of a loss is on another scale."""
    own, value = set(words(trial.objective.name)), trial.metrics[trial.objective.name]
    for name, other in trial.metrics.items():
        added = set(words(name)) - own
        is_named_alike = name != trial.objective.name and own <= set(words(name))
        is_other_data = any(split_of(word) in (TRAIN, TEST) for word in added)
        is_alike = abs(other - value) < 0.5 * abs(value)
        if is_named_alike and is_alike and not is_other_data and added.isdisjoint(_NOT_RIVALS):
            yield name


def _winner(leaders: Sequence[Members], rule: Rule, way: Way) -> OtherWinner | None:
    """Under that reading, if it and the leader each beat the other clearly."""
    loss, leader = leaders[0][0].objective.loss, leaders[0]
    rated = [(each, value) for each in leaders if math.isfinite(value := _mean(each, way))]
    if not rated:
        return None
    other, value = min(rated, key=lambda pair: loss(pair[1]))
    ours = _mean(leader, rule)
    noise = statistics.fmean(trial.values.noise for trial in (*leader, *other))
    margin = max(_NOISES * noise / math.sqrt(len(leader)), _LEAST_SHARE * abs(ours))
    gaps = loss(_mean(other, rule)) - loss(ours), loss(_mean(leader, way)) - loss(value)
    return OtherWinner(other, way, value) if all(gap > margin for gap in gaps) else None


def _mean(members: Members, way: Way) -> float:
    values = [t.metrics.get(way) if isinstance(way, str) else t.value(way) for t in members]
    return sum(math.nan if value is None else value for value in values) / len(values)
