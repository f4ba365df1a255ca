"""One point of the space. With `average-over` it has a trial for each member, and otherwise one."""

import math
import uuid
from collections.abc import Iterable, Iterator, Mapping

from guild_raytune.algorithms.history import Entry, History
from guild_raytune.algorithms.scheduler import Clone
from guild_raytune.core import results
from guild_raytune.core.events import Ended
from guild_raytune.core.results import Result
from guild_raytune.core.scalars import OUTPUT, TENSORBOARD
from guild_raytune.core.states import State, StopReason
from guild_raytune.core.values import Flags
from guild_raytune.search import ranking
from guild_raytune.search.ranking import Score
from guild_raytune.search.trial import Trial
from guild_raytune.search.trial_state import TrialData


class Configuration:
    """It writes its own entry of the history."""

    def __init__(self, history: History, entry: Entry, earlier: Iterable[TrialData] = ()) -> None:
        """`earlier` holds those of its trials that a search had before it was restarted."""
        self._history, self._plan, self.entry = history, history.plan, entry
        stored = {data.member: Trial(data, has_run=True) for data in earlier}
        members = range(len(self._plan.members))
        self.trials = [stored.get(member) or self._new_trial(member) for member in members]
        self.step = 0  # the last that all its trials have reached
        self._pending: list[dict[int, Result]] = [{} for _ in members]  # later ones, by step

        # What the scheduler has decided.
        self.pruned_at: int | None = None  # the step after which it must not go on
        self.estimate: float | None = None  # of its value, if it was dropped after some folds
        self.is_paused = self.was_paused = False
        self.clone: Clone | None = None  # until it is made
        self.request = self._plan.request

    def _new_trial(self, member: int) -> Trial:
        plan, entry = self._plan, self.entry
        flags = entry.flags | plan.members[member]
        return Trial(TrialData(uuid.uuid4().hex, entry.position, flags, plan.objective, member))

    @property
    def ready(self) -> list[Trial]:
        """The trials that could start now."""
        return [trial for trial in self.trials if trial.is_waiting and not self.is_paused]

    @property
    def is_stopping(self) -> bool:
        """Whether a pause is still taking effect."""
        return any(trial.stop_reason == StopReason.PAUSE for trial in self.trials)

    @property
    def is_done(self) -> bool:
        return all(trial.state.final for trial in self.trials)

    @property
    def has_checkpoint(self) -> bool:
        return any(trial.data.saved for trial in self.trials)

    @property
    def score(self) -> Score[Trial] | None:
        return ranking.score(self.trials, len(self.trials), self._history.rule, self._plan.goals)

    def end(self) -> None:
        """For when all its trials have ended, or one has ended without a result."""
        if self.estimate is not None:
            final = Result(self.step, {self._plan.objective.name: self.estimate})
            self._history.end(self.entry, State.PRUNED, final)
        elif score := self.score:
            seconds = max(trial.data.seconds(math.inf) for trial in self.trials)
            final = Result(self.step, score.metrics, seconds)
            state = State.PRUNED if score.is_partial else State.COMPLETED
            self._history.end(self.entry, state, final)
        else:
            lost = [t.data for t in self.trials if t.state in (State.FAILED, State.TERMINATED)]
            is_cancelled = lost and all(data.is_cancelled for data in lost)
            self._history.end(self.entry, State.TERMINATED if is_cancelled else State.FAILED)
        self.is_paused, self.clone = False, None

    def prune(self, step: int, why: str = "") -> None:
        self.pruned_at, self.is_paused = step, False
        for trial in self.trials:
            trial.why_pruned = why
        self._history.end(self.entry, State.PRUNED)

    def drop(self, estimate: float) -> None:
        """Its trials that have not begun never will."""
        self.estimate = estimate
        self.prune(self.step)
        for trial in self.trials:
            if not trial.has_run:
                trial.end_attempt(Ended(0, StopReason.PRUNE), 0)

    def add_results(self, trial: Trial, found: Iterable[Result]) -> None:
        """A step that a retry repeats is in the history already, and is passed over."""
        self._pending[trial.data.member].update((r.step, r) for r in found if r.step > self.step)

    def rewind(self, trial: Trial) -> None:
        """For a trial that has gone back to an earlier step."""
        pending = self._pending[trial.data.member]
        for step in [step for step in pending if step > trial.data.steps]:
            del pending[step]

    def advance(self) -> Iterator[Result]:
        """Adds the mean result of each step that every member has now reached, and yields it.

        Those after the step that pruned it are left out, since their number depends on chance.
        """
        while any(self.step + 1 in pending for pending in self._pending):
            reached = [m for t in self.trials if (m := self._metrics(t, self.step + 1)) is not None]
            if len(reached) < len(self.trials):
                return
            self.step += 1
            own = list(filter(None, [pending.pop(self.step, None) for pending in self._pending]))
            seconds = max(each.seconds for each in own)
            result = Result(self.step, results.mean(reached), seconds, own[0].counters)
            if self.pruned_at is None:
                self._describe(result)
                self._history.add_result(self.entry, result)
                yield result

    def _describe(self, result: Result) -> None:
        """Tells the scheduler what bears on its decision, beside that result."""
        entry, trials = self.entry, self.trials
        entry.has_checkpoint, entry.allocation = self.has_checkpoint, trials[0].allocation
        entry.is_at_checkpoint = all(t.data.saved_steps == self.step for t in trials)
        entry.reported_steps = min(t.data.steps for t in trials)
        entry.waits = trials[0].data.source not in (OUTPUT.name, TENSORBOARD.name)
        entry.is_past_first_fold = any(t.first_fold_steps < self.step for t in trials)
        if result.step == 1:
            counts = results.progress_counts(result, None).values()
            entry.may_start_untrained = not max(counts) if counts else not entry.waits

    def _metrics(self, trial: Trial, step: int) -> Mapping[str, float] | None:
        """A member that completed in fewer steps than the others counts with its last values."""
        if result := self._pending[trial.data.member].get(step):
            return result.metrics
        return trial.data.metrics if trial.state == State.COMPLETED and trial.data.steps else None

    def copy(self, source: "Configuration", flags: Flags) -> None:
        """PBT's configurations have one trial."""
        self.trials[0].clone(source.trials[0], flags)
        self.follow_trial(source)

    def follow_trial(self, source: "Configuration") -> None:
        """Takes the flags and the step of its one trial, with the source's curve up to there."""
        data = self.trials[0].data
        self.step, self._pending = data.steps, [{}]
        self._history.copy(self.entry, source.entry, data.steps, data.flags)

    def replace(self, trial: Trial) -> None:
        """Puts a new trial in the place of one whose run is gone."""
        member = trial.data.member
        self.trials[member], self._pending[member] = self._new_trial(member), {}
