"""Decides which trial starts next."""

from collections.abc import Iterator

from guild_raytune.algorithms.history import Entry, History
from guild_raytune.algorithms.scheduler import Draw, Hold, Resume, Scheduler
from guild_raytune.algorithms.searcher import Searcher
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.values import Flags
from guild_raytune.search.configuration import Configuration
from guild_raytune.search.executor import Executor
from guild_raytune.search.limits import JOB_TIME, Limits
from guild_raytune.search.scheduling import Scheduling
from guild_raytune.search.trial import Trial

_LOOKAHEAD = 5_000  # configurations that may queue for one `gpu-by` device while another is idle


class TrialQueue:
    def __init__(
        self,
        history: History,
        executor: Executor,
        searcher: Searcher,
        scheduler: Scheduler,
        limits: Limits,
        scheduling: Scheduling,
    ) -> None:
        self._history, self._plan, self._executor = history, history.plan, executor
        self._searcher, self._scheduler = searcher, scheduler
        self._limits, self._carry_out = limits, scheduling.carry_out
        self.active = scheduling.active
        self.held_back_by: str | None = None  # the limit that kept the last trial from starting

    def add(self, position: int, flags: Flags) -> Configuration:
        entry = self._history.add(Entry(position, flags))
        configuration = self.active[position] = Configuration(self._history, entry)
        self._carry_out(self._scheduler.on_add(entry))
        return configuration

    def admit(self, running: int) -> Iterator[tuple[Trial, Allocation]]:
        """Reserves resources for waiting trials while there is room. The caller starts each."""
        self.held_back_by = None
        self._searcher.follow_space()
        if self._limits.steps_left <= 0 and self.active:
            self.held_back_by = "step-budget"
            return
        trials = (trial for each in self.active.values() for trial in each.trials)
        caps = [t.concurrency_cap for t in trials if t.concurrency_cap and not t.state.final]
        limit = min([self._plan.concurrency(self._executor.slots), *caps])
        full = set[int | None]()  # the `gpu-by` devices that have no room; None without gpu-by
        candidates = self._candidates(full)
        while running < limit and None not in full and (trial := next(candidates, None)):
            if self._limits.is_too_late:
                self.held_back_by = JOB_TIME
                return
            group = self._plan.gpu_group(trial.data.flags)
            if group not in full and (allocation := self._reserve(trial, group)):
                running += 1
                yield trial, allocation
            else:
                full.add(group)

    def _candidates(self, full: set[int | None]) -> Iterator[Trial]:
        """First the trials that were added or have begun, and then the scheduler's choice."""
        ready = [trial for each in self.active.values() for trial in each.ready]
        yield from sorted(ready, key=lambda t: (t.concurrency_cap is None, t.data.position >= 0))

        plan, may_draw = self._plan, True
        lookahead = _LOOKAHEAD
        if plan.searcher.adapts:
            lookahead = 2 * plan.concurrency(self._executor.slots)
        while True:
            if self._searcher.is_done or (full and len(self.active) >= lookahead):
                may_draw = False
            if not (actions := self._scheduler.on_room(self._limits.left, may_draw)):
                return
            for action in actions:
                if isinstance(action, Draw | Hold):
                    if new := self._draw(action):
                        yield from new.ready
                    may_draw = new is not None
                    continue
                self._carry_out([action])
                if isinstance(action, Resume):
                    if (resumed := self.active[action.position]).is_stopping:
                        return  # it goes on in its own place
                    yield from resumed.ready

    def _draw(self, action: Draw | Hold) -> Configuration | None:
        self.held_back_by = self._limits.forbids_new(len(self.active) * len(self._plan.members))
        if isinstance(action, Hold):
            self.held_back_by = self.held_back_by or action.option
        if self.held_back_by or not (suggestion := self._searcher.suggest(self._limits.left)):
            return None
        return self.add(*suggestion)

    def _reserve(self, trial: Trial, group: int | None) -> Allocation | None:
        """A resized trial whose larger request does not fit runs at its first size."""
        wanted, base = self.active[trial.data.position].request, self._plan.request
        allocation = self._executor.reserve(trial.id, wanted, group)
        if not allocation and wanted != base:
            allocation = self._executor.reserve(trial.id, base, group)
        return allocation
