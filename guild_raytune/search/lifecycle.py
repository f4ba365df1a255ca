"""What happens to a trial's run when an attempt begins, and when one ends."""

from guild_raytune.errors import UsageError
from guild_raytune.events import Allocation, Ended, Fault, Flags, State
from guild_raytune.phrases import amount, did_you_mean
from guild_raytune.present import words
from guild_raytune.present.console import Console
from guild_raytune.record.search import SearchRecord
from guild_raytune.record.trial import TrialRecord
from guild_raytune.search import outcome
from guild_raytune.search.commands import Commands
from guild_raytune.search.plan import Plan
from guild_raytune.search.roster import Configuration, Trial
from guild_raytune.trial.job import Job

_SILENT_TRIALS = 3  # that end without the objective, before the search gives up


class Lifecycle:
    def __init__(
        self, plan: Plan, search: SearchRecord, commands: Commands, console: Console
    ) -> None:
        self._plan, self._search, self._commands, self._console = plan, search, commands, console
        self._stops_at_failure = search.run.get("run_params", {}).get("fail_on_trial_error")
        self._has_seen_objective = any(trial.data.steps for trial in search.trials)
        self._silent: list[TrialRecord] = []

    def begin(self, trial: Trial, allocation: Allocation) -> Job:
        if trial.record and not trial.record.run.exists:  # deleted while it waited
            self._search.remove(trial.record)
            trial.record = None
        if not trial.record:
            position = trial.configuration.position
            trial.record = self._commands.create(position, trial.member, trial.flags)
        elif trial.record.data.attempts:
            self._continue(trial.record, allocation)
        steps = trial.record.data.steps
        trial.unjudged = {step: value for step, value in trial.unjudged.items() if step <= steps}
        return self._commands.job(trial.record, allocation)

    def _continue(self, record: TrialRecord, allocation: Allocation) -> None:
        record.rewind()
        data, name, before = record.data, record.run.short_id, record.data.attempts[-1]
        start = f"from its checkpoint at step {data.steps}"
        start = start if record.checkpoint else "from the start, since it has no checkpoint"
        record.note(f"attempt {len(data.attempts) + 1} goes on {start}")
        if record.state == State.INTERRUPTED:
            self._console.say(f"{name} goes on {start}")
        held = allocation.cpus, allocation.gpus, allocation.workers
        if held != (before["cpus"], before["gpus"], before["workers"]):
            size = f"{amount(allocation.cpus, 'CPU')} and {amount(allocation.gpus, 'GPU')}"
            size = f"{allocation.workers} workers of {size}" if allocation.workers > 1 else size
            record.note(f"resized to {size}")
            self._console.say(f"{name} resized to {size} at step {data.steps}")

    def end(self, trial: Trial, ended: Ended, others: int) -> None:
        """`others` is how many trials still run."""
        record = trial.record
        assert record
        if ended.fault == Fault.REFUSED and not record.data.steps:
            self._search.remove(record)
            raise UsageError(ended.message)
        if ended.overran:
            record.history.cut_own_files(max(s.time for s in record.history.objective()))
        retries = self._plan.options.retries
        result = outcome.decide(ended, record.data.failures, retries, trial.was_alone)
        record.data.failures += result.is_failure
        if result.state == State.COMPLETED and record.data.steps == record.checkpoint_step:
            self._disown_untried_flags(record)
        self._commands.finish(record)
        record.end(result.state, ended.exit_code, result.message)
        if result.is_failure and result.state == State.WAITING:
            short_of_memory = ended.fault == Fault.OUT_OF_MEMORY
            if short_of_memory:
                trial.crowd = max(1, others)
            when = " once another trial has ended" if short_of_memory and others else ""
            record.note(result.message)
            self._console.say(f"{record.run.short_id} {result.message}; trying again{when}")

    def _disown_untried_flags(self, record: TrialRecord) -> None:
        """A copy of a trial at its last step has that one's result, and so must have its flags."""
        if (flags := record.trained_flags) != record.data.flags:
            record.change(flags)
            self._commands.operation.set_flags(record.run, flags)

    def exploit(self, trial: Trial, source: Configuration | None, flags: Flags) -> None:
        """PBT's copy. A source that has done its last step leaves nothing to go on with."""
        record, configuration = trial.record, trial.configuration
        assert record
        if source and not source.trials[0].is_finishing and source.records[0].checkpoint:
            record.copy(source.records[0])
            record.change(flags, source.records[0])
            self._commands.operation.set_flags(record.run, flags)
            configuration.flags, configuration.step, trial.unjudged = flags, record.data.steps, {}
            self._console.say(
                f"{record.run.short_id} copies {source.records[0].run.short_id} at step "
                f"{record.data.steps}, with {words.flags(flags, self._plan.searched)}"
            )

    def announce(self, record: TrialRecord) -> None:
        """For a trial that has its final state. Raises if the search cannot go on."""
        self._console.trial_ended(record, self._search.rank(record))
        if record.state == State.FAILED and self._stops_at_failure:
            raise UsageError(
                f"trial {record.run.short_id} failed, and --fail-on-trial-error was given"
            )
        self._has_seen_objective |= record.data.steps > 0
        if self._plan.needs_objective and not self._has_seen_objective:
            self._silent += [record] if record.state == State.COMPLETED else []
            if len(self._silent) >= min(_SILENT_TRIALS, self._console.total):
                raise UsageError(self._explain_silence())

    def _explain_silence(self) -> str:
        name = self._plan.objective.name
        seen = sorted({scalar for record in self._silent for scalar in record.history.names()})
        listed = ", ".join(seen[:30]) + (", ..." if len(seen) > 30 else "")
        return (
            f"{amount(len(self._silent), 'trial')} ended without the objective '{name}'."
            f"{did_you_mean(name, seen)}\n"
            + (f"The scalars seen were: {listed}. " if seen else "No scalar was seen. ")
            + f"Name one with --minimize or --maximize, or have the script print '{name}: 0.3'."
        )
