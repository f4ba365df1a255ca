"""Drops a configuration whose first folds or seeds are all clearly behind the leader's."""

import math
import statistics
from collections.abc import Sequence

from guild_raytune.core.rule import FOLDS, KEPT, Rule
from guild_raytune.core.states import State
from guild_raytune.search.ranking import Score
from guild_raytune.search.trial import Trial

_STUDENT = {2: 6.31, 3: 2.92, 4: 2.35, 5: 2.13}  # one-sided at 5%, by the number of pairs


def estimate(trials: Sequence[Trial], best: Score[Trial] | None, rule: Rule) -> float | None:
    """The value that it is set for, if that is clearly worse than the best."""
    if not best or best.is_partial:
        return None
    if len(trials) > 1:
        done = (each.data for each in trials if each.state == State.COMPLETED)
        pairs = [(each.value(rule), best.trials[each.member].data.value(rule)) for each in done]
    elif FOLDS in rule.names:
        folds = trials[0].finished_folds(keeps_best=KEPT in rule.names)
        pairs = list(zip(folds, best.trials[0].data.values.folds, strict=False))
    else:
        return None
    loss = best.trials[0].data.objective.loss
    gaps = [loss(own - theirs) for own, theirs in pairs if own is not None and theirs is not None]
    if len(gaps) < 2 or not all(0 < gap < math.inf for gap in gaps):
        return None
    error = statistics.stdev(gaps) / math.sqrt(len(gaps))
    if statistics.fmean(gaps) <= _STUDENT.get(len(gaps), 2) * error:
        return None
    return best.value + loss(statistics.fmean(gaps))


def has_led(trials: Sequence[Trial], best: Score[Trial] | None, rule: Rule) -> bool:
    """Whether a member that has completed is as good as the best configuration's."""
    for own in (each.data for each in trials if each.state == State.COMPLETED):
        value = own.value(rule)
        theirs = best.trials[own.member].data.value(rule) if best else value
        if value is not None and theirs is not None and own.objective.loss(value - theirs) <= 0:
            return True
    return False
