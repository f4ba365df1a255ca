"""Deletes the checkpoints that nobody asked for, once they can be of no more use."""

import threading

from guild_raytune.core.rule import BEST, Rule
from guild_raytune.core.states import State
from guild_raytune.store.search import SearchRecord
from guild_raytune.store.trial import TrialRecord

_LEADERS = 3


class Retention:
    """Until the rule is settled, the winner by its best value is a leader too."""

    def __init__(self, search: SearchRecord) -> None:
        self._search, self._lock = search, threading.Lock()
        self._holders: set[int] = set()  # the ended configurations that still have some
        for position in list(search.configurations):
            self._take(position)

    def on_ranked(self, trial: TrialRecord) -> None:
        with self._lock:
            self._take(trial.data.position)

    def _take(self, position: int) -> None:
        search, members = self._search, self._search.configurations[position]
        if not members:  # they were deleted
            return
        is_whole = len(members) == search.data.members or members[0].state == State.PRUNED
        if not is_whole or any(each.data.can_go_on for each in members):
            return
        if not any(t.checkpoints.has_ours or t.checkpoints.entries[1:] for t in members):
            return
        self._holders.add(position)
        kept, rule = self._leaders(), search.rule
        for other in self._holders - kept:
            for trial in search.configurations[other]:
                trial.drop_our_checkpoints()
                trial.drop_old_checkpoints(rule)
        self._holders = kept
        for trial in members:
            if rule.is_settled:
                trial.drop_old_checkpoints(rule)
            trial.checkpoints.drop_resume_state()

    def _leaders(self) -> set[int]:
        search, holders = self._search, self._holders
        leaders = [*sorted(filter(None, map(search.score, holders)))[:_LEADERS], *search.front]
        if not search.rule.is_settled:
            leaders += sorted(filter(None, (search.score(n, Rule((BEST,))) for n in holders)))[:1]
        return holders & {each.position for each in leaders}
