"""The main loop: events go to the recorder and the scheduler, and verdicts back to the trials."""

import contextlib
import signal
import time
from collections.abc import Callable

from guild_raytune.errors import RayError, RayTuneError, UsageError
from guild_raytune.events import (
    Checkpointed,
    Ended,
    Event,
    Finishing,
    Halt,
    Scalars,
    Sourced,
    State,
)
from guild_raytune.present import words
from guild_raytune.present.console import Console
from guild_raytune.rayapi.referee import Verdict
from guild_raytune.record.search import SearchRecord
from guild_raytune.search import judging, proposers, resume
from guild_raytune.search.admission import Admission
from guild_raytune.search.commands import Commands
from guild_raytune.search.lifecycle import Lifecycle
from guild_raytune.search.plan import Plan
from guild_raytune.search.pool import Pool
from guild_raytune.search.roster import Configuration, Trial
from guild_raytune.search.site import Booking, Site

_WIND_DOWN_SECONDS = 3.2
_NEEDS_CHECKPOINTS = (
    "the scheduler pauses trials, so they must save checkpoints. Call "
    "guild_raytune.report(metrics, checkpoint=PATH) and start from "
    "guild_raytune.last_checkpoint(), or use scheduler=asha."
)


class Conductor:
    def __init__(
        self, plan: Plan, search: SearchRecord, commands: Commands, site: Site, console: Console
    ) -> None:
        self._plan, self._search, self._site, self._console = plan, search, site, console
        self._pool = Pool[Trial](site)
        if not plan.options.address:  # the actors start while Tune is imported
            count = min(site.slots, console.total - console.done)
            self._pool.hire_ahead(Booking(plan.request, plan.request.total_cpus), count)
        self._commands, commands.holds = commands, judging.holds(plan)
        self._referee = judging.referee(plan, site.totals)
        self._proposer = proposers.proposer(plan, resume.earlier_flags(search))
        self._admission = Admission(plan, site, self._proposer, self._referee)
        self._lifecycle = Lifecycle(plan, search, commands, console)
        self._is_room_possible = True
        self._began = self._checked = self._moved = time.monotonic()
        self._give_up_at: float | None = None
        self._error: RayTuneError | None = None
        self.is_out_of_time = False

    def recall(self) -> None:
        """Takes up the search's earlier trials, and those of `prev-trials`."""
        unfinished = resume.replay(self._plan, self._search, self._proposer, self._referee)
        self._admission.active = {each.position: each for each in unfinished}
        if unfinished and self._referee.pauses:
            self._console.say("The scheduler starts afresh, from each trial's checkpoint")
        if self._plan.options.prev_trials != "batch":
            results = list(resume.previous_results(self._plan, self._search))
            for flags, value in results:
                self._proposer.learn(None, flags, value)
            self._console.say(f"The searcher learns from {len(results)} earlier results")

    def interrupt(self) -> None:
        """Safe to call from a signal handler."""
        self._give_up_at = self._give_up_at or time.monotonic() + _WIND_DOWN_SECONDS

    def run(self, every_second: Callable[[], None]) -> None:
        running = self._admission.running
        while self._give_up_at is None or (running and time.monotonic() < self._give_up_at):
            try:
                self._start_trials()
                if not running:
                    break
                self._exchange()
                self._watch(every_second)
            except UsageError as error:  # the other trials can still be ended in good order
                self._error = self._error or error
                self.interrupt()
        if self._error:
            raise self._error

    def _start_trials(self) -> None:
        if self._give_up_at is None and (self._is_room_possible or not self._admission.running):
            self._is_room_possible = False
            for trial, booking in self._admission.admit():
                try:
                    job = self._lifecycle.begin(trial, booking.allocation)
                except UsageError:
                    self._admission.release(trial)
                    raise
                self._pool.submit(trial, booking, job)

    def _exchange(self) -> None:
        running = self._admission.running
        for trial in running if self._give_up_at else ():
            trial.halt = Halt.INTERRUPT
        for trial, events in self._pool.exchange({t: t.halt for t in running if t.halt}):
            try:
                self._handle(trial, events)
            except UsageError as error:
                self._error = self._error or error
                self.interrupt()

    def _handle(self, trial: Trial, events: list[Event]) -> None:
        record, configuration, ended = trial.record, trial.configuration, None
        assert record
        for event in events:
            steps = record.data.steps
            record.apply(event)
            match event:
                case Scalars(scalars):
                    for step, scalar in enumerate((s for s in scalars if s.step), steps + 1):
                        configuration.note(trial, step, scalar.value)
                        trial.is_finishing = False  # a script may fit again
                case Sourced(source):
                    self._commands.source = source
                    self._console.say_once(f"Reading {record.objective.name} from {source.value}")
                case Checkpointed():
                    self._referee.saved(configuration.position)
                case Finishing():
                    trial.is_finishing = True
                case Ended():
                    ended = event
                    trial.is_finishing |= not event.halt and event.exit_code == 0
        self._judge(configuration)
        if ended:
            self._end(trial, ended)

    def _judge(self, configuration: Configuration) -> None:
        position, referee = configuration.position, self._referee
        for step, value in configuration.advance():
            saved = all(record.checkpoint_step == step for record in configuration.records)
            verdict = referee.judge(position, step, value, saved)
            self._is_room_possible |= verdict != Verdict.GO_ON
            if verdict == Verdict.PRUNE:
                self._prune(configuration)
            if step > 1 and self._plan.options.resize != "no" and not self._saves(configuration):
                self._console.say_once("Trials that save no checkpoint are not resized")
        for trial in configuration.trials if referee.is_paused(position) else ():
            self._pause(trial)
        self._prune_losers()

    def _prune_losers(self) -> None:
        """One trial's result or end can make HyperBand drop others."""
        while self._referee.pruned:
            self._prune(self._admission.active[self._referee.pruned.pop(0)])

    def _saves(self, configuration: Configuration) -> bool:
        return any(record.checkpoint for record in configuration.records)

    def _has_work_left(self, trial: Trial) -> bool:
        limit = self._plan.options.max_steps
        at_limit = limit and trial.record and trial.record.data.steps >= limit
        return not (trial.is_finishing or at_limit or trial.state.final)

    def _prune(self, configuration: Configuration) -> None:
        for trial in filter(self._has_work_left, configuration.trials):
            if trial.is_running:
                trial.halt = trial.halt or Halt.PRUNE
                trial.is_pruned = True
            elif trial.record:
                trial.record.end(State.PRUNED)
                self._conclude(trial)

    def _pause(self, trial: Trial) -> None:
        """It runs on to its next checkpoint, unless it is about to take another's."""
        record = trial.record
        if not (record and trial.is_running and self._has_work_left(trial)):
            return
        is_replaced = trial.configuration.position in self._referee.exploits
        if is_replaced or record.checkpoint_step == record.data.steps:
            trial.halt = trial.halt or Halt.PAUSE
        elif not record.checkpoint:
            self._console.say_once("Warning: a trial cannot be paused until it saves a checkpoint")

    def _end(self, trial: Trial, ended: Ended) -> None:
        record, configuration = trial.record, trial.configuration
        assert record
        wanted_pause = self._referee.pauses or self._referee.is_paused(configuration.position)
        self._admission.release(trial)
        self._is_room_possible = True
        self._lifecycle.end(trial, ended, len(self._admission.running))
        if record.state == State.WAITING and trial.is_pruned:
            record.end(State.PRUNED)
        exploit = self._referee.exploits.pop(configuration.position, None)
        if exploit and record.state == State.WAITING:
            self._lifecycle.exploit(
                trial, self._admission.active.get(exploit.source), exploit.flags
            )
            self._referee.rewound(configuration.position, configuration.step, configuration.flags)
        if record.state.final:
            self._conclude(trial)
        if wanted_pause and record.state == State.COMPLETED and record.data.steps > 1:
            self._require_checkpoints()

    def _require_checkpoints(self) -> None:
        if not any(trial.checkpoint for trial in self._search.trials):
            raise UsageError(_NEEDS_CHECKPOINTS)

    def _conclude(self, trial: Trial) -> None:
        configuration, position = trial.configuration, trial.configuration.position
        assert trial.record
        if trial.state in (State.FAILED, State.TERMINATED):
            self._referee.finish(position, failed=True)
        if configuration.is_done:
            configuration.prune_together()
            standing = self._search.standing(position)
            value = standing.value if standing else None
            configuration.show_mean(value)
            self._referee.finish(position)
            self._proposer.learn(position, configuration.flags, value)
            del self._admission.active[position]
        self._lifecycle.announce(trial.record)
        self._judge(configuration)  # the others need not wait for a member that completed

    def _watch(self, every_second: Callable[[], None]) -> None:
        now, options = time.monotonic(), self._plan.options
        self._console.progress(len(self._admission.running))
        if now - self._checked < 0.1:
            return
        is_new_second, self._checked = int(now) != int(self._checked), now
        for trial in self._admission.running:
            assert trial.record
            if trial.record.was_stopped and trial.halt != Halt.STOP:
                trial.halt = Halt.STOP
                with contextlib.suppress(FileNotFoundError):  # it was deleted
                    trial.record.run.mark_ended(-signal.SIGTERM.value)
            elif options.trial_timeout and trial.record.seconds > options.trial_timeout:
                trial.halt = trial.halt or Halt.TIMEOUT
        if options.time_budget and now - self._began > options.time_budget:
            self.is_out_of_time = True
            self.interrupt()
        if is_new_second:
            self._site.refresh()
            self._is_room_possible |= bool(options.address)
            self._check_progress(now)
            every_second()

    def _check_progress(self, now: float) -> None:
        if not self._pool.is_stalled:
            self._moved = now
        elif now - self._moved > self._site.patience:
            raise RayError(
                f"no trial could start for {words.duration(now - self._moved)}: Ray has no free "
                "resources for one. Free some, or ask for fewer with cpus-per-trial and "
                "gpus-per-trial."
            )
        elif now - self._moved > 15:
            self._console.say_once("Waiting for Ray to find free resources for a trial")
