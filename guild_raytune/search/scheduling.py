"""Gives the algorithms each result, and carries out what the scheduler decides."""

from collections.abc import Iterable
from typing import Protocol

from guild_raytune.algorithms.history import History
from guild_raytune.algorithms.scheduler import Action, Clone, Pause, Resize, Resume, Scheduler, Stop
from guild_raytune.algorithms.searcher import Searcher
from guild_raytune.core.errors import UsageError
from guild_raytune.core.results import Result, progress_counts
from guild_raytune.core.states import StopReason
from guild_raytune.search import notifications as told
from guild_raytune.search import racing
from guild_raytune.search.configuration import Configuration
from guild_raytune.search.limits import Limits
from guild_raytune.search.standings import Standings
from guild_raytune.search.trial import Trial


class Trials(Protocol):
    """The controller, which alone starts and ends them."""

    def stop(self, trial: Trial, reason: StopReason) -> None: ...

    def prune_at_once(self, trial: Trial, configuration: Configuration) -> None: ...

    def end_dropped(self, configuration: Configuration) -> None: ...

    def notify(self, notification: told.Notification) -> None: ...

    def say(self, text: str) -> None: ...


class Scheduling:
    def __init__(
        self,
        history: History,
        searcher: Searcher,
        scheduler: Scheduler,
        limits: Limits,
        standings: Standings,
        trials: Trials,
    ) -> None:
        self._history, self._plan, self._trials = history, history.plan, trials
        self._searcher, self._scheduler = searcher, scheduler
        self._limits, self._standings = limits, standings
        self.active: dict[int, Configuration] = {}  # those that have work left
        self.last_steps: set[int] = set()  # at which trials have completed
        self.may_have_room = True

    def schedule(self, configuration: Configuration) -> None:
        """Gives the algorithms the configuration's new results."""
        entry, resizes = configuration.entry, self._plan.options.resize != "no"
        entry.has_led = racing.has_led(
            configuration.trials, self._standings.best, self._history.rule
        )
        for result in configuration.advance():
            if self._plan.options.progress and result.step == 1 and not entry.counts:
                raise UsageError(_no_progress(self._plan.options.progress, result))
            actions = []
            if not (configuration.is_paused or configuration.is_stopping or entry.state.final):
                actions = self._scheduler.on_result(entry, result, self._limits.left)
            self._searcher.on_result(entry, result)
            self.carry_out(actions)
            if resizes and result.step > 1 and not configuration.has_checkpoint:
                self._trials.say("Trials that save no checkpoint are not resized")
        if configuration.pruned_at is not None:  # its trials may have gone on since
            self._prune(configuration)
        if configuration.is_paused:
            self._pause(configuration)

    def carry_out(self, actions: Iterable[Action]) -> None:
        for action in actions:
            self.may_have_room = True
            match action:
                case Stop(position, option) if stopped := self.active.get(position):
                    why = f"too little of {option} was left" if option else ""
                    stopped.prune(stopped.step, why)
                    self._prune(stopped)
                case Pause(position) if paused := self.active.get(position):
                    paused.is_paused = paused.was_paused = True
                    self._pause(paused)
                case Resume(position):
                    self.active[position].is_paused = False
                case Clone(position):
                    self.active[position].clone = action
                case Resize(position, allocation):
                    self.active[position].request = allocation

    def _prune(self, configuration: Configuration) -> None:
        """At a step where others have completed, a running trial may only be saving its model. So
        it is pruned once it reports a further step."""
        step, trials = configuration.pruned_at, configuration.trials
        is_training_over = step in self.last_steps and all(t.data.steps == step for t in trials)
        if is_training_over and any(t.is_running and not t.stop_reason for t in trials):
            return
        for trial in trials:
            if not self.has_work_left(trial):
                continue
            if trial.is_running:
                self._trials.stop(trial, StopReason.PRUNE)
            elif trial.has_run:
                self._trials.prune_at_once(trial, configuration)

    def _pause(self, configuration: Configuration) -> None:
        """A trial runs on to its next checkpoint, unless it is about to take another's."""
        for trial in configuration.trials:
            if not (trial.is_running and self.has_work_left(trial)):
                continue
            if trial.data.saved_steps == trial.data.steps or configuration.clone:
                self._trials.stop(trial, StopReason.PAUSE)
            elif not trial.data.saved:
                self._trials.say("Warning: a trial cannot be paused until it saves a checkpoint")

    def clone(self, configuration: Configuration) -> None:
        """A source that has done its last step leaves nothing to go on with."""
        clone, configuration.clone = configuration.clone, None
        source = self.active.get(clone.source) if clone else None
        if clone and source and source.has_checkpoint and not source.trials[0].is_finishing:
            configuration.copy(source, clone.flags)
            self._trials.notify(
                told.FlagsChanged(configuration.trials[0].data, source.trials[0].data)
            )

    def race(self, configuration: Configuration) -> None:
        plan, entry, trials = self._plan, configuration.entry, configuration.trials
        may_drop = plan.scheduler.prunes and plan.goals.is_plain and not plan.scheduler.pauses
        if not may_drop or entry.state.final or not any(map(self.has_work_left, trials)):
            return
        if (value := racing.estimate(trials, self._standings.best, self._history.rule)) is not None:
            configuration.drop(value)
            self.may_have_room = True
            self._prune(configuration)
            if configuration.is_done and entry.position in self.active:
                self._trials.end_dropped(configuration)

    def has_work_left(self, trial: Trial) -> bool:
        return trial.has_work_left(self._plan.options.max_steps)


def _no_progress(name: str, result: Result) -> str:
    found = ", ".join(progress_counts(result, None)) or "none"
    return (
        f"progress is '{name}', which the script does not give with its objective. Its counters "
        f"are: {found}. Restart with one of them, or with -Fo progress=null."
    )
