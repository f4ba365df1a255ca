"""Which flags an attempt watches, and what its processes saw of them."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from guild_raytune.core import privacy
from guild_raytune.core.events import Ended, FlagUse
from guild_raytune.runner.job import Job
from guild_raytune.search.trial_state import TrialData


class Watchlist:
    """A flag is watched until two of its values have trained without being lost."""

    def __init__(self) -> None:
        self._used = defaultdict[str, set[str]](set)

    def learn(self, trial: TrialData, ended: Ended) -> None:
        if ended.exit_code and not trial.steps:
            return
        for name, value in trial.flags.items():
            if not ended.flag_use.get(name, FlagUse()).is_lost:
                self._used[name].add(repr(value))

    def add_to(self, job: Job, trial: TrialData, searched: list[str]) -> Job:
        """A later attempt may rightly take its settings from a checkpoint."""
        doubted = (name for name in searched if len(self._used[name]) < 2 and not trial.attempts)
        values = {name: trial.flags.get(name) for name in doubted}
        watched = {n: v for n, v in values.items() if isinstance(v, int | float | str)}
        return replace(job, context=replace(job.context, watched=watched))


class FlagUses:
    def __init__(self) -> None:
        self._held: set[str] = set()
        self._unread: list[str] = []  # all, while the script has run nothing but imports
        self._as_argument: set[str] = set()  # the script has read a command line that names them
        self._used: list[str] = []
        self._others: dict[str, list[Any]] = {}
        self._used_before: dict[str, tuple[str, ...]] = {}

    def add(self, message: dict[str, Any]) -> None:
        if "imports_only" in message:
            self._unread = message["imports_only"]
            return
        name, seen = message["flag"], message["seen"]
        if seen == "held":
            self._held.add(name)
        elif seen == "argument":
            self._as_argument.add(name)
        elif seen == "used":
            self._used.append(name)
        else:
            self._used_before.setdefault(name, tuple(self._used))
            others = self._others.setdefault(name, [])
            value = privacy.masked_flag(name, message["value"])
            if seen == "other" and value not in others:
                others.append(value)

    @property
    def found(self) -> dict[str, FlagUse]:
        found = {name: FlagUse() for name in (*self._held, *self._unread)}
        for name, others in self._others.items():
            if others or name not in self._held:
                found[name] = FlagUse(False, True, tuple(others), self._used_before[name])
        used = {*self._used, *(self._as_argument - self._held)}
        return found | dict.fromkeys(used, FlagUse(is_used=True))
