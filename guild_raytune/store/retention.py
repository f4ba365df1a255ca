"""Deletes the checkpoints that nobody asked for, once they can be of no more use."""

import threading

from guild_raytune.store.search import SearchRecord
from guild_raytune.store.trial import TrialRecord

_LEADERS = 3


class Retention:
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
        if len(members) < search.data.members or any(each.data.can_go_on for each in members):
            return
        if not any(each.has_our_checkpoint for each in members):
            return
        self._holders.add(position)
        scores = sorted(filter(None, map(search.score, self._holders)))
        kept = self._holders & {each.position for each in (*scores[:_LEADERS], *search.front)}
        for other in self._holders - kept:
            for trial in search.configurations[other]:
                trial.drop_our_checkpoints()
        self._holders = kept
        for trial in members:
            trial.drop_resume_state()
