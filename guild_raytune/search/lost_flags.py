"""Notices a searched flag that the script replaces, or never receives."""

from collections import defaultdict
from functools import cached_property

from guild_raytune.core import privacy
from guild_raytune.core.errors import UsageError
from guild_raytune.core.events import Ended, FlagUse
from guild_raytune.core.states import State
from guild_raytune.plan.plan import Plan
from guild_raytune.search.coverage import Coverage
from guild_raytune.search.trial_state import TrialData

_BESIDE_A_RANGE = 4  # trials, since the script may replace a flag only in a part of that range


class LostFlags:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._seen = defaultdict[str, list[tuple[TrialData, FlagUse]]](list)
        self._arrived: set[str] = set()

    @cached_property
    def _coverage(self) -> Coverage:
        return Coverage(self._plan)

    def check(self, trial: TrialData, ended: Ended) -> None:
        """A trial that ends early may not have come to where the flag is used."""
        for name, use in ended.flag_use.items():
            is_lost = use.is_lost and trial.state == State.COMPLETED
            if name not in self._arrived and name in trial.flags and (use.is_used or is_lost):
                self._seen[name].append((trial, use))
                self._check(name)

    def _check(self, name: str) -> None:
        seen = self._seen[name]
        lost = [use for _, use in seen if use.is_lost]
        # A trial may have been given the very value that the script insists on.
        firsts = {(t.flags[name],) if use.is_used else use.instead[:1] for t, use in seen}
        if len(firsts) > 1:
            self._arrived.add(name)
        elif lost and all(use.instead == lost[0].instead for use in lost):
            trials = [trial for trial, _ in seen]
            given = {repr(trial.flags[name]): trial.flags[name] for trial in trials}
            others = {other for use in lost for other in use.after} - {name}
            if len(given) > 1 and self._holds_for_all(trials, others):
                raise UsageError(_message(name, list(given.values()), lost[0]))

    def _holds_for_all(self, trials: list[TrialData], others: set[str]) -> bool:
        """`others` were used first, and so may decide it, as in `if layers == 1: dropout = 0`."""
        if len(trials) >= self._plan.trials:
            return True
        tried, ranges = [t.flags for t in trials], set(filter(self._coverage.is_range, others))
        if ranges and len(trials) < _BESIDE_A_RANGE:
            return False
        return all(self._coverage.has_all(tried, [name]) for name in others - ranges)


def _message(name: str, given: list[object], use: FlagUse) -> str:
    shown = (privacy.masked_flag(name, value) for value in given[:2])
    first, second = (f"{name}={v:.6g}" if type(v) is float else f"{name}={v}" for v in shown)
    trials = f"Trials were given {first} and {second}"
    if not use.instead:
        return (
            f"the search stopped, since the script never receives {name}. {trials}, but the "
            "script's parser does not know that option and passes over it. Correct the flag's "
            "name, or drop it."
        )
    return (
        f"the search stopped, since the script replaced the value of {name}, or never received "
        f"it. {trials}, but each had {name}={use.instead[0]!r} instead. Look for a config file "
        "or a line that sets it, and either remove that setting or search it there, as with "
        "-Fo pass-as=config:FILE. Then start a new search."
    )
