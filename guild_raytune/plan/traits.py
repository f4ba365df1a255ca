"""What each searcher and scheduler is like. Nothing else asks for one by its name."""

import re
from dataclasses import dataclass

FACTORY = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w.]*")  # names a user's own, as module:function


@dataclass(frozen=True)
class SearcherTraits:
    builder: str  # within `algorithms`
    adapts: bool = True  # so its trials are not known ahead
    fills_budget: bool = False  # it goes on until a budget or the space is used up
    scheduler: str = "fifo"  # that goes with it
    needs_module: str | None = None
    is_custom: bool = False

    @property
    def follows_space(self) -> bool:
        """Whether the space may change while it runs."""
        return self.builder != _TUNE_SEARCHER


@dataclass(frozen=True)
class SchedulerTraits:
    builder: str
    decides_at: str = "any step"  # or "no step", "rungs" of its own, or "halvings"
    prunes: bool = False
    trusts_early_ranks: bool = True
    pauses: bool = False  # its whole population exists at once, and goes on from checkpoints
    clones: bool = False
    can_resize: bool = True
    is_custom: bool = False

    @property
    def follows_space(self) -> bool:
        return not (self.pauses or self.is_custom)


_TUNE_SEARCHER, TUNE_SCHEDULER = "tune.searcher:TuneSearcher", "tune.builder:build"

SEARCHERS = {
    "auto": SearcherTraits("auto.searcher:AutoSearcher", fills_budget=True, scheduler="auto"),
    "random": SearcherTraits("grid_and_random:GridOrRandomSearcher", adapts=False),
    "optuna": SearcherTraits("optuna_searcher:OptunaSearcher"),
    "hyperopt": SearcherTraits(_TUNE_SEARCHER, needs_module="hyperopt"),
}
CUSTOM_SEARCHER = SearcherTraits(_TUNE_SEARCHER, is_custom=True)

SCHEDULERS = {
    "auto": SchedulerTraits(
        "auto.scheduler:AutoScheduler", "rungs", True, trusts_early_ranks=False, can_resize=False
    ),
    "fifo": SchedulerTraits("scheduler:Scheduler", "no step"),
    "asha": SchedulerTraits(TUNE_SCHEDULER, "halvings", prunes=True),
    "median": SchedulerTraits("median:MedianScheduler", prunes=True),
    "hyperband": SchedulerTraits(TUNE_SCHEDULER, prunes=True, pauses=True),
    "pbt": SchedulerTraits(TUNE_SCHEDULER, trusts_early_ranks=False, pauses=True, clones=True),
}
CUSTOM_SCHEDULER = SchedulerTraits(TUNE_SCHEDULER, trusts_early_ranks=False, is_custom=True)
