"""The search's loop. It knows neither Ray, nor Guild, nor the wall clock.

Events come from the executor. Their results go to the scheduler, whose decisions go back to the
executor. Everything that happens is told to the listeners.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from guild_raytune.algorithms.history import History
from guild_raytune.algorithms.scheduler import Scheduler
from guild_raytune.algorithms.searcher import Searcher
from guild_raytune.core.errors import UsageError
from guild_raytune.core.events import Ended, Event, FileChunk, Resumed
from guild_raytune.core.states import Fault, State, StopReason
from guild_raytune.core.text import duration
from guild_raytune.search import notifications as told
from guild_raytune.search import resume
from guild_raytune.search.checks import Checks, UnclearObjectiveError
from guild_raytune.search.commands import Abort, Add, CommandQueue, Interrupt, StopTrial
from guild_raytune.search.configuration import Configuration
from guild_raytune.search.executor import Executor
from guild_raytune.search.limits import Clock, JobTime, Limits
from guild_raytune.search.scheduling import Scheduling
from guild_raytune.search.standings import Standings
from guild_raytune.search.trial import Trial
from guild_raytune.search.trial_queue import TrialQueue

_INTERRUPT_SECONDS = 3.1  # for the trials to end; `guild stop` waits for 5
_TICK_SECONDS = 0.1
_SEARCHER_SECONDS = 600


class Controller:
    def __init__(
        self,
        history: History,
        executor: Executor,
        searcher: Searcher,
        scheduler: Scheduler,
        clock: Clock,
        listeners: Sequence[told.Listener],
        commands: CommandQueue,
        stops_at_failure: bool = False,
        job_time: JobTime | None = None,
    ) -> None:
        self._history, self._plan, self._executor = history, history.plan, executor
        self._searcher, self._scheduler = searcher, scheduler
        self._clock, self._listeners, self._commands = clock, listeners, commands
        self._standings = Standings(history)
        self._limits = Limits(self._plan, clock, self._standings, job_time or JobTime())
        self._scheduling = Scheduling(
            history, searcher, scheduler, self._limits, self._standings, self
        )
        self._queue = TrialQueue(
            history, executor, searcher, scheduler, self._limits, self._scheduling
        )
        self._active = self._scheduling.active
        self._checks = Checks(self._plan, stops_at_failure, searcher, scheduler)
        self._running: dict[str, Trial] = {}
        self._ticked = clock.monotonic()
        self._deadline: float | None = None  # set once the search is ending
        self._idle_since: float | None = None
        self._error: UsageError | None = None
        self.limit: str | None = None  # the one that ended the search

    def resume(self, trials: Iterable[resume.EarlierTrial]) -> None:
        """Takes up the trials from before a restart."""
        trials = list(trials)
        self._standings.learn(each.data for each in trials)
        for configuration, results in resume.replay(self._history, trials):
            entry = configuration.entry
            for trial in configuration.trials:
                self._observe(trial)
                self._check_objective(trial)
                self._limits.steps += trial.data.steps
            if configuration.is_done:
                self._standings.add(configuration)
                self._searcher.on_end(entry)
            else:
                self._active[entry.position] = configuration
            self._scheduling.carry_out(self._scheduler.on_restart(entry, results))
            if configuration.is_paused:
                self.say("The scheduler starts afresh, from each trial's checkpoint")
        self._searcher.learn_from_earlier()
        if self._searcher.notice:
            self.say(self._searcher.notice)

    def run(self) -> None:
        while self._deadline is None or self._clock.monotonic() < self._deadline:
            self._take_commands()
            with self._aborting():
                self._start_trials()
            if not self._running and self._commands.empty() and not self._waits():
                break
            batches = self._executor.poll()
            self._take_commands()  # a signal to the search explains the trials that it ended too
            for trial_id, events in batches:
                with self._aborting():
                    self._handle(self._running[trial_id], events)
            self._keep_to_limits()
            self._tick()
        if self._error:
            raise self._error
        if self._deadline is None:
            self.limit = self._queue.held_back_by
        if self.limit:
            self._cut_unfinished()

    def _waits(self) -> bool:
        """Whether the search goes on though no trial runs."""
        if self._deadline is not None:
            return False
        if self._plan.options.max_concurrent == 0 and (self._active or not self._searcher.is_done):
            self.say("No trial runs. To go on: guild run raytune:set max-concurrent=N")
            return True
        if self._searcher.is_done or not self._searcher.is_waiting:
            return False
        self._idle_since = self._idle_since or self._clock.monotonic()
        if self._clock.monotonic() - self._idle_since > _SEARCHER_SECONDS:
            raise UsageError(
                f"the searcher has given no configuration for {duration(_SEARCHER_SECONDS)}, "
                "though no trial runs. If it has none left, it must return Searcher.FINISHED."
            )
        if self._clock.monotonic() - self._idle_since > 5:
            self.say("Waiting for the searcher to give a configuration")
        return True

    def notify(self, notification: told.Notification) -> None:
        for listener in self._listeners:
            listener(notification)

    def say(self, text: str) -> None:
        self.notify(told.Notice(text))

    def _take_commands(self) -> None:
        while not self._commands.empty():
            match self._commands.get():
                case Interrupt():
                    self._interrupt()
                case Abort(error):
                    self._abort(error)
                case StopTrial(trial_id) if trial_id in self._running:
                    self.stop(self._running[trial_id], StopReason.STOP)
                case Add(position, flags) if position not in self._history.own:
                    self._queue.add(position, flags)
            self._scheduling.may_have_room = True

    def _interrupt(self, reason: StopReason = StopReason.INTERRUPT) -> None:
        if self._deadline is None:
            self._deadline = self._clock.monotonic() + _INTERRUPT_SECONDS
            for trial in self._running.values():
                self.stop(trial, reason)

    def _abort(self, error: Exception) -> None:
        """After bad input the other trials can still end in good order. After a fault, not."""
        if not isinstance(error, UsageError):
            raise self._error or error
        self._error = self._error or error
        self._interrupt()

    @contextlib.contextmanager
    def _aborting(self) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            self._abort(error)

    def stop(self, trial: Trial, reason: StopReason) -> None:
        self._executor.stop(trial.id, trial.request_stop(reason))

    def _start_trials(self) -> None:
        if self._deadline is not None or (self._running and not self._scheduling.may_have_room):
            return
        if self._running and self._checks.holds_back:
            return
        self._scheduling.may_have_room = False
        for trial, allocation in self._queue.admit(len(self._running)):
            if not trial.has_run:
                self.notify(told.TrialCreated(trial.data))
            configuration = self._active[trial.data.position]
            self._scheduling.clone(configuration)
            trial.begin_attempt(allocation, list(self._running.values()))
            if trial.data.saved:
                configuration.rewind(trial)
                self.notify(told.TrialContinued(trial.data, allocation))
            self._running[trial.id], self._idle_since = trial, None
            self._executor.start(trial.data)

    def _handle(self, trial: Trial, events: list[Event]) -> None:
        configuration = self._active[trial.data.position]
        for event in events:
            results = trial.apply(event, self._clock.time())
            configuration.add_results(trial, results)
            self._limits.steps += len(results)
            self.notify(told.EventReceived(trial.data, event))
            if isinstance(event, Resumed):
                configuration.rewind(trial)
            elif isinstance(event, FileChunk) and self._deadline is not None:
                self._deadline = self._clock.monotonic() + _INTERRUPT_SECONDS  # let all arrive
        self._checks.observe(trial.data)
        self._limits.observe(trial.data)
        self._scheduling.schedule(configuration)
        if events and isinstance(events[-1], Ended):
            self._end_attempt(trial, configuration, events[-1])
        self._scheduling.race(configuration)
        self._check_objective(trial)

    def _check_objective(self, trial: Trial) -> None:
        if warning := self._checks.check_objective(trial.data):
            self.say(warning)

    def _observe(self, trial: Trial) -> None:
        self._checks.observe(trial.data)
        self._limits.observe(trial.data)
        if trial.state == State.COMPLETED:
            self._scheduling.last_steps.add(trial.data.steps)

    def prune_at_once(self, trial: Trial, configuration: Configuration) -> None:
        """For a trial that is not running."""
        self._end_at_once(trial, StopReason.PRUNE)
        self._conclude(trial, configuration)

    def end_dropped(self, configuration: Configuration) -> None:
        """For one whose other trials will never start."""
        self._end_configuration(configuration)
        self._standings.add(configuration)

    def _end_at_once(self, trial: Trial, reason: StopReason) -> None:
        ended = Ended(0, reason)
        outcome = trial.end_attempt(ended, self._clock.time())
        self.notify(told.AttemptEnded(trial.data, ended, outcome))

    def _end_attempt(self, trial: Trial, configuration: Configuration, ended: Ended) -> None:
        del self._running[trial.id]
        self._executor.release(trial.id)
        self._scheduling.may_have_room = True
        is_refused = ended.fault == Fault.REFUSED and not trial.data.steps
        if is_refused or ended.fault == Fault.DELETED:
            configuration.replace(trial)
            self.notify(told.TrialDiscarded(trial.data))
            if is_refused:
                raise UsageError(ended.message)
            return
        others = len(self._running)
        outcome = trial.end_attempt(ended, self._clock.time(), self._plan.options.retries, others)
        if trial.restore_trained_flags():
            self.notify(told.FlagsChanged(trial.data))
        self.notify(told.AttemptEnded(trial.data, ended, outcome, others))
        if ended.fault == Fault.CHECKPOINT_GONE and self._plan.scheduler.clones:
            configuration.follow_trial(configuration)
        if trial.state == State.WAITING:
            self._scheduling.clone(configuration)
        elif trial.state.final:
            self._conclude(trial, configuration)
        if ended.error:
            raise UnclearObjectiveError(ended.error) if ended.is_unread else UsageError(ended.error)
        self._checks.check_attempt(trial.data, ended, self._running)
        if configuration.was_paused:
            self._checks.check_can_pause(trial.data)

    def _conclude(self, trial: Trial, configuration: Configuration) -> None:
        """For a trial that has just got its final state."""
        self._observe(trial)
        if self._standings.learn([trial.data]):
            self.notify(told.RuleChanged(self._history.rule))
        if configuration.is_done:
            self._end_configuration(configuration)
        elif trial.state in (State.FAILED, State.TERMINATED):  # the scheduler must not wait for it
            configuration.end()
            self._scheduling.carry_out(self._scheduler.on_end(configuration.entry))
        score = configuration.score
        value, is_best = score.value if score else None, False
        if configuration.is_done:
            is_best = self._standings.add(configuration)
        self.notify(told.TrialEnded(trial.data, value, is_best))
        for warning in self._checks.check_ended(trial.data):
            self.say(warning)
        self._scheduling.schedule(
            configuration
        )  # the others need not wait for a member that completed

    def _end_configuration(self, configuration: Configuration) -> None:
        trials, entry = configuration.trials, configuration.entry
        if any(trial.state == State.PRUNED for trial in trials):
            # A member may have completed before the others came to the step that pruned them.
            for trial in [trial for trial in trials if trial.state == State.COMPLETED]:
                self._end_at_once(trial, StopReason.PRUNE)
        configuration.end()
        del self._active[entry.position]
        value = score.value if (score := configuration.score) else None
        self.notify(told.ConfigurationEnded([each.data for each in trials if each.has_run], value))
        self._searcher.on_end(entry)
        self._scheduling.carry_out(self._scheduler.on_end(entry))

    def _tick(self) -> None:
        now = self._clock.monotonic()
        if now - self._ticked < _TICK_SECONDS:
            return
        self._scheduling.may_have_room |= int(now) != int(
            self._ticked
        )  # an executor can gain resources
        self._ticked, running = now, list(self._running.values())
        best = self._standings.best
        self.notify(told.Tick([t.data for t in running], best.value if best else None))
        for trial in self._limits.timed_out(running):
            self.stop(trial, StopReason.TIMEOUT)

    def _keep_to_limits(self) -> None:
        """When the steps are spent, a trial that may be saving its model is left to end."""
        if self._deadline is None and (limit := self._limits.reached):
            self.limit = limit
            self._interrupt(StopReason.BUDGET)
        elif self._limits.steps_left <= 0:
            for trial in self._running.values():
                may_be_done = (
                    trial.data.steps in self._scheduling.last_steps
                    or not self._scheduling.has_work_left(trial)
                )
                if not (may_be_done or trial.stop_reason):
                    self.stop(trial, StopReason.BUDGET)

    def _cut_unfinished(self) -> None:
        """At a limit, the trials that are paused or slow to end are ranked like the others."""
        for configuration in self._active.values():
            for trial in configuration.trials:
                if trial.has_run and not (trial.state.final or trial.data.cut_by):
                    self._end_at_once(trial, StopReason.BUDGET)
