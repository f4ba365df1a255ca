"""The search's loop. It knows neither Ray, nor Guild, nor the wall clock.

Events come from the executor. Their results go to the scheduler, whose decisions go back to the
executor. Everything that happens is told to the listeners.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from guild_raytune.algorithms.scheduler import Decision, Scheduler
from guild_raytune.algorithms.searcher import Searcher
from guild_raytune.core.errors import UsageError
from guild_raytune.core.events import (
    Checkpointed,
    Ended,
    Event,
    Fault,
    FileChunk,
    Resumed,
    Rewound,
    State,
    StopReason,
)
from guild_raytune.core.text import duration
from guild_raytune.executor.protocol import Executor
from guild_raytune.search import notifications as told
from guild_raytune.search import resume
from guild_raytune.search.checks import Checks
from guild_raytune.search.commands import Abort, Add, ChangePlan, CommandQueue, Interrupt, StopTrial
from guild_raytune.search.configuration import Configuration
from guild_raytune.search.limits import Clock, Limits
from guild_raytune.search.plan import Plan
from guild_raytune.search.trial import Trial
from guild_raytune.search.trial_queue import TrialQueue

_INTERRUPT_SECONDS = 3.1  # for the trials to end; `guild stop` waits for 5
_TICK_SECONDS = 0.1
_SEARCHER_SECONDS = 600


class Controller:
    def __init__(
        self,
        plan: Plan,
        executor: Executor,
        searcher: Searcher,
        scheduler: Scheduler,
        clock: Clock,
        listeners: Sequence[told.Listener],
        commands: CommandQueue,
        stops_at_failure: bool = False,
    ) -> None:
        self._plan, self._options, self._executor = plan, plan.options, executor
        self._searcher, self._scheduler = searcher, scheduler
        self._clock, self._listeners, self._commands = clock, listeners, commands
        self._limits = Limits(plan, clock)
        self._queue = TrialQueue(executor, searcher, scheduler, self._limits)
        self._checks = Checks(plan, stops_at_failure, searcher, scheduler)
        self._running: dict[str, Trial] = {}
        self._may_have_room = True
        self._last_steps: set[int] = set()  # at which trials have completed
        self._ticked = clock.monotonic()
        self._deadline: float | None = None  # set once the search is ending
        self._idle_since: float | None = None
        self._error: UsageError | None = None
        self.limit: str | None = None  # the option that ended the search

    def resume(self, earlier: Iterable[resume.EarlierTrial]) -> None:
        """Takes up the trials that the search had before it was restarted."""
        for configuration in resume.replay(self._plan, earlier, self._searcher, self._scheduler):
            for trial in configuration.trials:
                self._observe(trial)
                self._limits.steps += trial.data.steps
            if configuration.is_done:
                self._limits.rank(configuration.score)
            else:
                self._queue.add(configuration)
                if self._scheduler.pauses:
                    self._say("The scheduler starts afresh, from each trial's checkpoint")
        if self._searcher.notice:
            self._say(self._searcher.notice)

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
        if self._limits.plan.options.max_concurrent == 0 and self._queue.has_work:
            self._say("No trial runs. To go on: guild run raytune:set max-concurrent=N")
            return True
        if not self._searcher.is_waiting:
            return False
        self._idle_since = self._idle_since or self._clock.monotonic()
        if self._clock.monotonic() - self._idle_since > _SEARCHER_SECONDS:
            raise UsageError(
                f"the searcher has given no configuration for {duration(_SEARCHER_SECONDS)}, "
                "though no trial runs. If it has none left, it must return Searcher.FINISHED."
            )
        if self._clock.monotonic() - self._idle_since > 5:
            self._say("Waiting for the searcher to give a configuration")
        return True

    def _notify(self, notification: told.Notification) -> None:
        for listener in self._listeners:
            listener(notification)

    def _say(self, text: str) -> None:
        self._notify(told.Notice(text))

    def _take_commands(self) -> None:
        while not self._commands.empty():
            match self._commands.get():
                case Interrupt():
                    self._interrupt()
                case Abort(error):
                    self._abort(error)
                case StopTrial(trial_id) if trial_id in self._running:
                    self._stop(self._running[trial_id], StopReason.STOP)
                case Add(position, flags):
                    self._queue.insert(position, flags)
                case ChangePlan(plan):
                    self._limits.plan = plan
                    self._searcher.on_plan(plan)
            self._may_have_room = True

    def _interrupt(self, reason: StopReason = StopReason.INTERRUPT) -> None:
        if self._deadline is None:
            self._deadline = self._clock.monotonic() + _INTERRUPT_SECONDS
            for trial in self._running.values():
                self._stop(trial, reason)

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

    def _stop(self, trial: Trial, reason: StopReason) -> None:
        self._executor.stop(trial.id, trial.request_stop(reason))

    def _start_trials(self) -> None:
        if self._deadline is not None or (self._running and not self._may_have_room):
            return
        self._may_have_room = False
        for trial, allocation in self._queue.admit(len(self._running)):
            if not trial.has_run:
                self._notify(told.TrialCreated(trial.data))
            self._exploit(self._queue.configuration_of(trial))
            trial.begin_attempt(allocation, list(self._running.values()))
            self._running[trial.id], self._idle_since = trial, None
            self._executor.start(trial.data)

    def _handle(self, trial: Trial, events: list[Event]) -> None:
        configuration = self._queue.configuration_of(trial)
        for event in events:
            results = trial.apply(event, self._clock.time())
            configuration.add_results(trial, results)
            self._limits.steps += len(results)
            self._notify(told.EventReceived(trial.data, event))
            if isinstance(event, Checkpointed):
                self._scheduler.on_checkpoint(configuration.position)
            elif isinstance(event, Rewound) and trial.allocation:
                configuration.rewind(trial, event.is_clone_undone)
                if event.is_clone_undone:
                    position, flags = configuration.position, configuration.flags
                    self._scheduler.on_exploit(position, configuration.step, flags)
                if event.has_checkpoint:
                    self._notify(told.TrialContinued(trial.data, trial.allocation))
            elif isinstance(event, Resumed):
                configuration.rewind(trial, is_clone_undone=False)
            elif isinstance(event, FileChunk) and self._deadline is not None:
                self._deadline = self._clock.monotonic() + _INTERRUPT_SECONDS  # let all arrive
        self._checks.observe(trial.data)
        self._schedule(configuration)
        if events and isinstance(events[-1], Ended):
            self._end_attempt(trial, configuration, events[-1])

    def _observe(self, trial: Trial) -> None:
        self._checks.observe(trial.data)
        if trial.state == State.COMPLETED:
            self._last_steps.add(trial.data.steps)

    def _schedule(self, configuration: Configuration) -> None:
        """Gives the scheduler the configuration's new results, and does what it decides."""
        position, scheduler = configuration.position, self._scheduler
        for result in configuration.advance():
            if configuration.pruned_at is not None:
                continue  # how many steps come after that depends on chance
            scheduler.on_budget(self._limits.left)
            decision = scheduler.on_result(position, result, configuration.is_at_checkpoint)
            self._searcher.on_result(position, result)
            self._may_have_room |= decision != Decision.CONTINUE
            if decision == Decision.STOP:
                configuration.pruned_at = result.step
                self._prune(configuration)
            resizes = self._options.resize != "no"
            if resizes and result.step > 1 and not configuration.has_checkpoint:
                self._say("Trials that save no checkpoint are not resized")
        if configuration.pruned_at in self._last_steps:
            self._prune(configuration)
        if scheduler.is_paused(position):
            for trial in configuration.trials:
                self._pause(trial)
        while (stopped := scheduler.pop_stopped()) is not None:
            if other := self._queue.get(stopped):
                self._prune(other)

    def _prune(self, configuration: Configuration) -> None:
        """At a step where others have completed, a trial may only be saving its model. So it is
        pruned once it reports a further step."""
        may_be_done = configuration.pruned_at in self._last_steps and all(
            trial.data.steps == configuration.pruned_at for trial in configuration.trials
        )
        for trial in () if may_be_done else configuration.trials:
            if not self._has_work_left(trial):
                continue
            if trial.is_running:
                self._stop(trial, StopReason.PRUNE)
            elif trial.has_run:
                self._end_at_once(trial, StopReason.PRUNE)
                self._conclude(trial, configuration)

    def _end_at_once(self, trial: Trial, reason: StopReason) -> None:
        ended = Ended(0, reason)
        outcome = trial.end_attempt(ended, self._clock.time())
        self._notify(told.AttemptEnded(trial.data, ended, outcome))

    def _pause(self, trial: Trial) -> None:
        """A trial runs on to its next checkpoint, unless it is about to take another's."""
        if not (trial.is_running and self._has_work_left(trial)):
            return
        if trial.data.is_at_checkpoint or self._scheduler.exploit(trial.data.position):
            self._stop(trial, StopReason.PAUSE)
        elif not trial.data.saved:
            self._say("Warning: a trial cannot be paused until it saves a checkpoint")

    def _end_attempt(self, trial: Trial, configuration: Configuration, ended: Ended) -> None:
        wanted_pause = self._scheduler.pauses or self._scheduler.is_paused(configuration.position)
        del self._running[trial.id]
        self._executor.release(trial.id)
        self._may_have_room = True
        is_refused = ended.fault == Fault.REFUSED and not trial.data.steps
        if is_refused or ended.fault == Fault.DELETED:
            configuration.replace(trial)
            self._notify(told.TrialDiscarded(trial.data))
            if is_refused:
                raise UsageError(ended.message)
            return
        others = len(self._running)
        outcome = trial.end_attempt(ended, self._clock.time(), self._options.retries, others)
        if trial.restore_trained_flags():
            self._notify(told.FlagsChanged(trial.data))
        self._notify(told.AttemptEnded(trial.data, ended, outcome, others))
        if trial.state == State.WAITING:
            self._exploit(configuration)
        elif trial.state.final:
            self._conclude(trial, configuration)
        if ended.error:
            raise UsageError(ended.error)
        if wanted_pause:
            self._checks.check_can_pause(trial.data)

    def _exploit(self, configuration: Configuration) -> None:
        """Makes PBT's clone. A source that has done its last step leaves nothing to go on with."""
        if not (exploit := self._scheduler.exploit(configuration.position)):
            return
        better = self._queue.get(exploit.source)
        if better and better.has_checkpoint and not (source := better.trials[0]).is_finishing:
            configuration.clone(source, exploit.flags)
            self._notify(told.FlagsChanged(configuration.trials[0].data, source.data))
        self._scheduler.on_exploit(configuration.position, configuration.step, configuration.flags)

    def _conclude(self, trial: Trial, configuration: Configuration) -> None:
        """For a trial that has just got its final state."""
        self._observe(trial)
        if trial.state in (State.FAILED, State.TERMINATED):
            self._scheduler.on_end(configuration.position, failed=not trial.data.is_cancelled)
        if configuration.is_done:
            self._end_configuration(configuration)
        score = configuration.score
        value, is_best = score.value if score else None, False
        if configuration.is_done:
            is_best = self._limits.rank(score)
        self._notify(told.TrialEnded(trial.data, value, is_best))
        for warning in self._checks.check_ended(trial.data):
            self._say(warning)
        self._schedule(configuration)  # the others need not wait for a member that completed

    def _end_configuration(self, configuration: Configuration) -> None:
        trials, position = configuration.trials, configuration.position
        if any(trial.state == State.PRUNED for trial in trials):
            # A member may have completed before the others came to the step that pruned them.
            for trial in [trial for trial in trials if trial.state == State.COMPLETED]:
                self._end_at_once(trial, StopReason.PRUNE)
        result = configuration.final_result
        value = result.metrics[self._plan.objective.name] if result else None
        self._notify(told.ConfigurationEnded([trial.data for trial in trials], value))
        self._scheduler.on_end(position, result)
        configuration.conclude(self._searcher)
        self._queue.remove(configuration)

    def _tick(self) -> None:
        now = self._clock.monotonic()
        if now - self._ticked < _TICK_SECONDS:
            return
        self._may_have_room |= int(now) != int(self._ticked)  # an executor can gain resources
        self._ticked, running = now, list(self._running.values())
        best = self._limits.best
        self._notify(told.Tick([t.data for t in running], best.value if best else None))
        for trial in self._limits.timed_out(running):
            self._stop(trial, StopReason.TIMEOUT)

    def _keep_to_limits(self) -> None:
        """When the steps are spent, a trial that may be saving its model is left to end."""
        if self._deadline is None and (limit := self._limits.reached):
            self.limit = limit
            self._interrupt(StopReason.BUDGET)
        elif self._limits.steps_left <= 0:
            for trial in self._running.values():
                may_be_done = trial.data.steps in self._last_steps or not self._has_work_left(trial)
                if not (may_be_done or trial.stop_reason):
                    self._stop(trial, StopReason.BUDGET)

    def _has_work_left(self, trial: Trial) -> bool:
        return trial.has_work_left(self._options.max_steps)

    def _cut_unfinished(self) -> None:
        """At a limit, the trials that are paused or slow to end are ranked like the others."""
        for configuration in self._queue.active:
            for trial in configuration.trials:
                if trial.has_run and not (trial.state.final or trial.data.cut_by):
                    self._end_at_once(trial, StopReason.BUDGET)
