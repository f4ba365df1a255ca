"""Ends a search whose trials show that it cannot work."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from guild_raytune.algorithms.scheduler import Scheduler
from guild_raytune.algorithms.searcher import Searcher
from guild_raytune.core import metric_names
from guild_raytune.core.errors import UsageError
from guild_raytune.core.events import Ended
from guild_raytune.core.rule import AUTO
from guild_raytune.core.states import State
from guild_raytune.core.text import did_you_mean
from guild_raytune.plan.plan import Plan
from guild_raytune.plan.rules import AS_GIVEN
from guild_raytune.search import failures
from guild_raytune.search.first_failures import FirstFailures
from guild_raytune.search.lost_flags import LostFlags
from guild_raytune.search.trial_state import TrialData

_TRIALS_WITHOUT_OBJECTIVE = 3


class UnclearObjectiveError(UsageError):
    """A restart with another objective goes on with the trials so far."""


class MissingObjectiveError(UsageError):
    """Whoever can read these trials' runs adds which scalars they did report."""

    def __init__(self, trials: list[TrialData]) -> None:
        super().__init__(f"the trials ended without the objective '{trials[0].objective.name}'")
        self.trials = trials


class RepeatedFailureError(UsageError):
    def __init__(self, count: int, trial: TrialData) -> None:
        super().__init__(
            f"the search stopped, since {count} trials in a row failed alike: "
            f"{failures.describe(trial)}\nMend the cause and restart it. If such failures are "
            "expected, add -Fo max-failures-in-a-row=0."
        )


class FirstFailuresError(RepeatedFailureError):
    def __init__(self, trials: list[TrialData]) -> None:
        UsageError.__init__(
            self,
            f"the search stopped, since its first {len(trials)} trials failed alike before any "
            f"step: {failures.describe(trials[0])}\nMend the cause and run it again. If other "
            "values will not fail, add -Fo max-failures-in-a-row=0.",
        )


class Checks:
    def __init__(
        self, plan: Plan, stops_at_failure: bool, searcher: Searcher, scheduler: Scheduler
    ) -> None:
        self._needs = {"searcher": searcher.metrics, "scheduler": scheduler.metrics}
        self._reported: set[str] = set()
        self._plan, self._stops_at_failure = plan, stops_at_failure
        self._has_objective = self._has_checkpoint = self._is_objective_checked = False
        self._without_objective: list[TrialData] = []
        self._failures = Counter[str]()  # since the last trial that did not fail
        self._first_failures, self._lost_flags = FirstFailures(plan), LostFlags(plan)

    def observe(self, trial: TrialData) -> None:
        self._has_objective |= trial.steps > 0
        self._has_checkpoint |= trial.saved is not None
        if trial.steps or trial.state == State.COMPLETED:
            self._first_failures.dismiss()

    @property
    def holds_back(self) -> bool:
        """Whether no trial should start before those that run have ended or given a step."""
        return self._first_failures.is_deciding

    def check_attempt(self, trial: TrialData, ended: Ended, running: Collection[str]) -> None:
        """For the end of any attempt. `running` has the ids of the other trials that run."""
        self._first_failures.note_ended(trial)
        if trial.state == State.FAILED:
            self._first_failures.add(trial, ended, running)
        if self._first_failures.is_mistake:
            raise FirstFailuresError(self._first_failures.trials)
        self._lost_flags.check(trial, ended)

    def check_objective(self, trial: TrialData) -> str | None:
        """A bare `loss` beside a `val_loss` is the training loss. Returns a warning."""
        name = trial.objective.name
        if self._is_objective_checked or not trial.steps or metric_names.split_of(name):
            return None
        others = (other for other in trial.metrics if metric_names.is_validation_of(other, name))
        if not (validation := next(others, None)):
            return None
        self._is_objective_checked = True
        if math.isclose(trial.metrics[validation], trial.metrics[name], rel_tol=1e-3):
            return None
        problem = (
            f"'{name}' seems to be measured on the training data, since the script also gives "
            f"{validation}. Name that with --{trial.objective.mode}imize."
        )
        if self._plan.options.rank_by == AUTO and self._plan.needs_objective:
            raise UnclearObjectiveError(f"{problem} {AS_GIVEN}")
        return f"Warning: {problem}"

    def check_ended(self, trial: TrialData) -> list[str]:
        """For a trial that has its final state. Returns warnings."""
        if trial.state == State.FAILED and self._stops_at_failure:
            raise UsageError(f"trial {trial.short_id} failed, and --fail-on-trial-error was given")
        self._check_failures(trial)
        is_completed = trial.state == State.COMPLETED
        if is_completed and self._plan.needs_objective and not self._has_objective:
            self._without_objective.append(trial)
            if len(self._without_objective) >= min(_TRIALS_WITHOUT_OBJECTIVE, self._plan.trials):
                raise MissingObjectiveError(self._without_objective)
        self._reported.update(trial.metrics)
        return self._check_metrics() if is_completed and trial.steps else []

    def _check_metrics(self) -> list[str]:
        def missing(names: Sequence[str]) -> Iterator[str]:
            for name in (name for name in names if name not in self._reported):
                yield f"'{name}', which no trial has reported.{did_you_mean(name, self._reported)}"

        for who, names in self._needs.items():
            if problem := next(missing(names), None):
                raise UsageError(f"the {who} needs the metric {problem} Change it in its factory.")
        further = missing(self._plan.goals.further_names)
        return [f"Warning: the search also judges by {problem}" for problem in further]

    def _check_failures(self, trial: TrialData) -> None:
        if trial.state == State.FAILED:
            self._failures[kind := failures.kind(trial)] += 1
            if self._failures[kind] == self._plan.max_failures_in_a_row:
                raise RepeatedFailureError(self._failures[kind], trial)
        elif trial.steps or trial.state == State.COMPLETED:
            self._failures.clear()

    def check_can_pause(self, trial: TrialData) -> None:
        """For a trial that the scheduler may have wanted to pause."""
        if trial.state == State.COMPLETED and trial.steps > 1 and not self._has_checkpoint:
            raise UsageError(
                "the scheduler pauses trials, so they must save checkpoints. Call "
                "guild_raytune.report(metrics, checkpoint=PATH) and start from "
                "guild_raytune.last_checkpoint(), or use scheduler=asha."
            )
