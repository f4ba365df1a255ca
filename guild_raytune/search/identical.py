"""Notices results that the flags seem not to change."""

from collections import defaultdict

from guild_raytune.core.scalars import OUTPUT, Progress
from guild_raytune.core.states import State
from guild_raytune.core.values import Flags
from guild_raytune.search.trial_state import TrialData

_TIMES = 3


class IdenticalResults:
    def __init__(self) -> None:
        self._flags = defaultdict[tuple[int, Progress, float], list[Flags]](list)
        self.warning: str | None = None

    def add(self, trial: TrialData) -> None:
        """A PBT clone has another's result by design, and is passed over."""
        is_own = trial.state == State.COMPLETED and not trial.changes
        if self.warning or not is_own or not trial.values.by_rule:
            return
        alike = self._flags[trial.member, trial.progress, trial.values.total]
        if trial.flags not in alike:
            alike.append(trial.flags)
        if len(alike) != _TIMES:
            return
        differing = _differing(alike)
        groups = [group for key, group in self._flags.items() if key[0] == trial.member]
        if len(groups) > 1 and differing == _differing([f for group in groups for f in group]):
            return  # only those same flags can have caused the other results
        self.warning = (
            f"Warning: {_TIMES} trials that differ in {', '.join(differing)} gave identical "
            f"results ({trial.objective.name}={trial.progress.last:.6g}), so the flags may not "
            "arrive. Check that the script reads them; pass-as sets how they are passed."
        )
        if trial.source == OUTPUT.name:
            self.warning += " Or it prints too few digits to tell them apart."


def _differing(trials: list[Flags]) -> list[str]:
    names = {name for flags in trials for name in flags}
    return sorted(n for n in names if any(flags.get(n) != trials[0].get(n) for flags in trials))
