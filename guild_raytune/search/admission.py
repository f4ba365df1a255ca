"""Decides which trial starts next."""

from collections.abc import Iterator

from guild_raytune.rayapi.referee import Referee
from guild_raytune.search.plan import Plan
from guild_raytune.search.proposers import Proposer
from guild_raytune.search.roster import Configuration, Trial
from guild_raytune.search.site import Booking, Site

_LOOKAHEAD = 5_000  # configurations that may queue for one `gpu-by` device while another is idle


class Admission:
    def __init__(self, plan: Plan, site: Site, proposer: Proposer, referee: Referee) -> None:
        self._plan, self._site, self._proposer, self._referee = plan, site, proposer, referee
        self.active: dict[int, Configuration] = {}
        self.running: list[Trial] = []

    @property
    def trials(self) -> Iterator[Trial]:
        return (trial for active in self.active.values() for trial in active.trials)

    def admit(self) -> Iterator[tuple[Trial, Booking]]:
        """Books trials for as long as there is room."""
        while self._referee.pauses and self._propose():
            pass
        crowds = [trial.crowd for trial in self.trials if trial.crowd and not trial.state.final]
        limit, full = min([self._site.slots, *crowds]), set[int | None]()
        candidates = self._candidates(full)
        while len(self.running) < limit and None not in full and (trial := next(candidates, None)):
            group = self._plan.gpu_group(trial.flags)
            if group not in full and (booking := self._book(trial, group)):
                yield trial, booking
            else:
                full.add(group)

    def _candidates(self, full: set[int | None]) -> Iterator[Trial]:
        """Those begun, retries first; then those that the scheduler resumes; then new ones."""
        waiting = [
            trial for trial in self.trials if trial.is_waiting and not self._is_paused(trial)
        ]
        yield from sorted(waiting, key=lambda trial: trial.crowd is None)
        chosen = set()
        while any(map(self._is_paused, self.trials)) and (resumed := self._choose()):
            if resumed in chosen or any(trial.halt for trial in resumed.trials):
                return
            chosen.add(resumed)
            if not (waiting := [trial for trial in resumed.trials if trial.is_waiting]):
                self._referee.resume(resumed.position)  # it had not reached a checkpoint yet
            yield from waiting
        adapts = self._plan.options.searcher != "random"
        lookahead = 2 * self._site.slots if adapts else _LOOKAHEAD
        while not (full and len(self.active) >= lookahead) and (new := self._propose()):
            yield from new.trials

    def _is_paused(self, trial: Trial) -> bool:
        return self._referee.is_paused(trial.configuration.position)

    def _choose(self) -> Configuration | None:
        position = self._referee.choose()
        if position is None and not self.running:
            # HyperBand can wait for a trial that has ended. One more step gets it going again.
            position = next(filter(self._referee.is_paused, self.active))
        return None if position is None else self.active[position]

    def _propose(self) -> Configuration | None:
        if not (proposal := self._proposer.propose()):
            return None
        position, flags = proposal
        self.active[position] = Configuration(position, flags, self._plan.members)
        self._referee.add(position, flags)
        return self.active[position]

    def _book(self, trial: Trial, group: int | None) -> Booking | None:
        position, base = trial.configuration.position, self._plan.request
        resizes = self._plan.options.resize != "no"
        wanted = self._referee.request(position) if resizes else base
        booking = self._site.book(trial, wanted, group)
        if not booking and wanted != base:
            booking = self._site.book(trial, base, group)
        if booking:
            self._referee.resume(position, booking.allocation if resizes else None)
            trial.is_running, trial.is_finishing, trial.was_alone = True, False, not self.running
            for other in self.running:
                other.was_alone = False
            self.running.append(trial)
        return booking

    def release(self, trial: Trial) -> None:
        self._site.release(trial)
        self.running.remove(trial)
        trial.is_running, trial.halt = False, None
