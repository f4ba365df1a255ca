"""Ends a search whose first trials show that it cannot work."""

from guild_raytune.core.errors import UsageError
from guild_raytune.core.events import State
from guild_raytune.search.plan import Plan
from guild_raytune.search.trial_state import TrialData

_TRIALS_WITHOUT_OBJECTIVE = 3


class MissingObjectiveError(UsageError):
    """Whoever can read these trials' runs adds which scalars they did report."""

    def __init__(self, trials: list[TrialData]) -> None:
        super().__init__(f"the trials ended without the objective '{trials[0].objective.name}'")
        self.trials = trials


class Checks:
    def __init__(self, plan: Plan, stops_at_failure: bool) -> None:
        self._plan, self._stops_at_failure = plan, stops_at_failure
        self._has_objective = self._has_checkpoint = False
        self._without_objective: list[TrialData] = []

    def observe(self, trial: TrialData) -> None:
        self._has_objective |= trial.steps > 0
        self._has_checkpoint |= trial.saved is not None

    def check_ended(self, trial: TrialData) -> None:
        """For a trial that has its final state."""
        if trial.state == State.FAILED and self._stops_at_failure:
            raise UsageError(f"trial {trial.short_id} failed, and --fail-on-trial-error was given")
        if self._plan.needs_objective and not self._has_objective:
            self._without_objective += [trial] if trial.state == State.COMPLETED else []
            if len(self._without_objective) >= min(_TRIALS_WITHOUT_OBJECTIVE, self._plan.trials):
                raise MissingObjectiveError(self._without_objective)

    def check_can_pause(self, trial: TrialData) -> None:
        """For a trial that the scheduler may have wanted to pause."""
        if trial.state == State.COMPLETED and trial.steps > 1 and not self._has_checkpoint:
            raise UsageError(
                "the scheduler pauses trials, so they must save checkpoints. Call "
                "guild_raytune.report(metrics, checkpoint=PATH) and start from "
                "guild_raytune.last_checkpoint(), or use scheduler=asha."
            )
