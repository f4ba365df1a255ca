"""What `guild compare` shows of a search's trials, and by which column it puts the winner first."""

import contextlib
import math
import statistics
from collections.abc import Sequence

from guild_raytune.core.objective import Objective
from guild_raytune.plan.goals import Goals
from guild_raytune.search.ranking import Score
from guild_raytune.store import mean_curve
from guild_raytune.store.trial import TrialRecord

RANK, VALUE = "search_rank", "ranked_value"


def of(searched: list[str], objective: Objective, members: int, goals: Goals) -> list[str]:
    name = objective.name
    scalars = [name, mean_curve.name_of(name)] if members > 1 else [name]
    scalars += goals.further_names
    flags = [f"={flag}" for flag in searched if flag.split() == [flag]]
    quoted = [f"'{s}'" if " " in s else s for s in scalars if s]
    return [*flags, *quoted, ".trial_steps as steps", ".pruned"]


def needs_ranks(trials: Sequence[TrialRecord], scores: Sequence[Score[TrialRecord]]) -> bool:
    """Guild shows each scalar's last value. That does not do if trials rank by another value, or
    if one that cannot win has a better or an equal one."""
    if not scores:
        return False
    best, loss = scores[0], scores[0].trials[0].objective.loss
    for score in scores:
        lasts = [trial.data.progress.last or 0 for trial in score.trials]
        if not math.isclose(score.value, statistics.fmean(lasts)):
            return True
    if len(best.trials) > 1:
        return any(other.loss <= best.loss for other in scores[1:])
    others = (trial.data.progress.last for trial in trials if trial not in best.trials)
    is_unnamed = "#" in best.trials[0].objective.name  # Guild knows a folder by its start alone
    return is_unnamed or any(last is not None and not loss(last) > best.loss for last in others)


def show_ranks(trials: Sequence[TrialRecord], scores: Sequence[Score[TrialRecord]]) -> None:
    """For a search that has ended. Guild sorts a run that lacks the column after the others."""
    columns, is_needed = [f".{RANK}", f".{VALUE}"], needs_ranks(trials, scores)
    ranked = {t: (n, s.value) for n, s in enumerate(scores, 1) for t in s.trials if is_needed}
    for trial in trials:
        if not (is_needed or trial.run.get(RANK)):
            continue
        with contextlib.suppress(FileNotFoundError):  # deleted meanwhile
            rank, value = ranked.get(trial, (None, None))
            trial.run.set(RANK, rank)
            trial.run.set(VALUE, value)
            usual = [each for each in trial.run.get("compare", []) if each not in columns]
            trial.run.set("compare", columns + usual if is_needed else usual)
