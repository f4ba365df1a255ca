"""Decides which trial starts next."""

from collections.abc import Iterator

from guild_raytune.algorithms.scheduler import Scheduler
from guild_raytune.algorithms.searcher import Searcher
from guild_raytune.core.events import Allocation, Flags
from guild_raytune.executor.protocol import Executor
from guild_raytune.search.configuration import Configuration
from guild_raytune.search.limits import Limits
from guild_raytune.search.plan import Plan
from guild_raytune.search.trial import Trial

_LOOKAHEAD = 5_000  # configurations that may queue for one `gpu-by` device while another is idle


class TrialQueue:
    """Holds the configurations that have work left, by their positions."""

    def __init__(
        self,
        executor: Executor,
        searcher: Searcher,
        scheduler: Scheduler,
        limits: Limits,
    ) -> None:
        self._executor = executor
        self._searcher, self._scheduler = searcher, scheduler
        self._limits = limits
        self._active: dict[int, Configuration] = {}
        self.held_back_by: str | None = None  # the option that kept the last trial from starting

    @property
    def _plan(self) -> Plan:
        return self._limits.plan

    @property
    def has_work(self) -> bool:
        return bool(self._active) or not self._searcher.is_done

    def insert(self, position: int, flags: Flags) -> None:
        """For a configuration that a person has added."""
        if position not in self._searcher.known:
            self._searcher.on_add(position, flags)
            self._begin(position, flags)

    def _begin(self, position: int, flags: Flags) -> Configuration:
        self.add(configuration := Configuration(self._plan, position, flags))
        self._scheduler.on_add(position, flags)
        return configuration

    def add(self, configuration: Configuration) -> None:
        self._active[configuration.position] = configuration

    def remove(self, configuration: Configuration) -> None:
        del self._active[configuration.position]

    def get(self, position: int) -> Configuration | None:
        return self._active.get(position)

    def configuration_of(self, trial: Trial) -> Configuration:
        return self._active[trial.data.position]

    @property
    def active(self) -> list[Configuration]:
        return list(self._active.values())

    @property
    def _trials(self) -> Iterator[Trial]:
        return (trial for active in self._active.values() for trial in active.trials)

    def admit(self, running: int) -> Iterator[tuple[Trial, Allocation]]:
        """Reserves resources for waiting trials while there is room. The caller starts each."""
        self.held_back_by = None
        if self._limits.steps_left <= 0 and self._active:
            self.held_back_by = "step-budget"
            return
        self._draw_ahead()
        caps = [t.concurrency_cap for t in self._trials if t.concurrency_cap and not t.state.final]
        limit = min([self._plan.concurrency(self._executor.slots), *caps])
        full = set[int | None]()  # the `gpu-by` devices that have no room; None without gpu-by
        candidates = self._candidates(full, is_idle=not running)
        while running < limit and None not in full and (trial := next(candidates, None)):
            group = self._plan.gpu_group(trial.data.flags)
            if group not in full and (allocation := self._reserve(trial, group)):
                running += 1
                yield trial, allocation
            else:
                full.add(group)

    def _draw_ahead(self) -> None:
        """A scheduler that pauses chooses among trials that exist. BOHB needs one that is new."""
        scheduler = self._scheduler
        while scheduler.pauses:
            has_new = not scheduler.needs_population and not all(t.has_run for t in self._trials)
            if has_new or not self._suggest():
                break

    def _candidates(self, full: set[int | None], is_idle: bool) -> Iterator[Trial]:
        """First the trials that were added or have begun, then paused ones, then new ones."""
        waiting = [t for t in self._trials if t.is_waiting and not self._is_paused(t)]
        yield from sorted(waiting, key=lambda t: (t.concurrency_cap is None, t.data.position >= 0))
        chosen = set[Configuration]()
        while any(map(self._is_paused, self._trials)):
            resumed = self._choose(is_idle and not (waiting or chosen))
            if not resumed:
                break
            if resumed in chosen or any(trial.stop_reason for trial in resumed.trials):
                return
            chosen.add(resumed)
            if not (members := [trial for trial in resumed.trials if trial.is_waiting]):
                self._scheduler.on_start(resumed.position)  # it had not reached a checkpoint yet
            yield from members
            self._draw_ahead()
        if self._scheduler.pauses:
            return
        adapts = self._plan.options.searcher != "random"
        lookahead = 2 * self._plan.concurrency(self._executor.slots) if adapts else _LOOKAHEAD
        while not (full and len(self._active) >= lookahead) and (new := self._suggest()):
            yield from new.trials

    def _is_paused(self, trial: Trial) -> bool:
        return self._scheduler.is_paused(trial.data.position)

    def _choose(self, is_idle: bool) -> Configuration | None:
        position = self._scheduler.choose()
        if position is None and is_idle:
            # HyperBand can wait for a trial that has ended. One more step gets it going again.
            position = next(filter(self._scheduler.is_paused, self._active))
        return None if position is None else self._active[position]

    def _suggest(self) -> Configuration | None:
        if self._searcher.is_done:
            return None
        self._scheduler.on_budget(left := self._limits.left)
        self._searcher.on_budget(left)
        begun = len(self._active) * len(self._plan.members)
        self.held_back_by = self._limits.forbids_new(begun) or self._scheduler.too_little_left()
        if self.held_back_by or not (suggestion := self._searcher.suggest()):
            return None
        return self._begin(*suggestion)

    def _reserve(self, trial: Trial, group: int | None) -> Allocation | None:
        """A resized trial whose larger request does not fit runs at its first size."""
        position, base = trial.data.position, self._plan.request
        resizes = self._plan.options.resize != "no"
        wanted = (resizes and self._scheduler.request(position)) or base
        allocation = self._executor.reserve(trial.id, wanted, group)
        if not allocation and wanted != base:
            allocation = self._executor.reserve(trial.id, base, group)
        if allocation:
            self._scheduler.on_start(position, allocation if resizes else None)
        return allocation
