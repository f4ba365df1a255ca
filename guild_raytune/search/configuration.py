"""One point of the space. With `average-over` it has a trial for each member, and otherwise one."""

import math
import uuid
from collections.abc import Iterable, Iterator, Mapping

from guild_raytune.algorithms.searcher import Searcher
from guild_raytune.core import results
from guild_raytune.core.events import Flags, State
from guild_raytune.core.results import Result
from guild_raytune.search import ranking
from guild_raytune.search.plan import Plan
from guild_raytune.search.ranking import Score
from guild_raytune.search.trial import Trial
from guild_raytune.search.trial_state import TrialData


class Configuration:
    def __init__(
        self, plan: Plan, position: int, flags: Flags, earlier: Iterable[TrialData] = ()
    ) -> None:
        """`earlier` holds those of its trials that a search had before it was restarted."""
        self._plan, self.position, self.flags = plan, position, flags
        stored = {data.member: Trial(data, has_run=True) for data in earlier}
        members = range(len(plan.members))
        self.trials = [stored.get(member) or self._new_trial(member) for member in members]
        self.step = 0  # the last that the scheduler was given
        self.pruned_at: int | None = None  # the step after which it must not go on
        self._pending: list[dict[int, Result]] = [{} for _ in members]  # later ones, by step

    def _new_trial(self, member: int) -> Trial:
        flags, plan = self.flags | self._plan.members[member], self._plan
        return Trial(TrialData(uuid.uuid4().hex, self.position, flags, plan.objective, member))

    @property
    def is_done(self) -> bool:
        return all(trial.state.final for trial in self.trials)

    @property
    def has_checkpoint(self) -> bool:
        return any(trial.data.saved for trial in self.trials)

    @property
    def is_at_checkpoint(self) -> bool:
        """Whether each trial has a checkpoint of the step that the scheduler was last given."""
        return all(t.data.saved and t.data.saved.steps == self.step for t in self.trials)

    @property
    def score(self) -> Score[Trial] | None:
        return ranking.score(
            self.trials, len(self.trials), self._plan.options.rank_by, self._plan.goals
        )

    @property
    def final_result(self) -> Result | None:
        """What the searcher learns: the last metrics, with the objective as it is ranked."""
        if not (score := self.score):
            return None
        seconds = max(trial.data.seconds(math.inf) for trial in self.trials)
        return Result(self.step, score.metrics, score.is_partial, seconds)

    @property
    def is_cancelled(self) -> bool:
        """Whether it lacks a result only because a person or a signal ended a trial of it."""
        ended = [t.data for t in self.trials if t.state in (State.FAILED, State.TERMINATED)]
        return bool(ended) and all(data.is_cancelled for data in ended)

    def conclude(self, searcher: Searcher) -> None:
        """Tells the searcher how it ended."""
        if self.is_cancelled:
            searcher.on_cancel(self.position, self.flags)
        else:
            searcher.on_end(self.position, self.flags, self.final_result)

    def add_results(self, trial: Trial, found: Iterable[Result]) -> None:
        """A step that a retry repeats has reached the scheduler already, and is passed over."""
        self._pending[trial.data.member].update((r.step, r) for r in found if r.step > self.step)

    def rewind(self, trial: Trial, is_clone_undone: bool) -> None:
        """For a trial that has gone back to a checkpoint."""
        if is_clone_undone:
            self.flags, self.step = trial.data.flags, trial.data.steps
        pending = self._pending[trial.data.member]
        for step in [step for step in pending if step > trial.data.steps]:
            del pending[step]

    def advance(self) -> Iterator[Result]:
        """Yields the mean result of each step that every member has now reached."""
        while any(self.step + 1 in pending for pending in self._pending):
            reached = [m for t in self.trials if (m := self._metrics(t, self.step + 1)) is not None]
            if len(reached) < len(self.trials):
                return
            self.step += 1
            own = filter(None, [pending.pop(self.step, None) for pending in self._pending])
            seconds = max(result.seconds for result in own)
            yield Result(self.step, results.mean(reached), seconds=seconds)

    def _metrics(self, trial: Trial, step: int) -> Mapping[str, float] | None:
        """A member that completed in fewer steps than the others counts with its last values."""
        if result := self._pending[trial.data.member].get(step):
            return result.metrics
        return trial.data.metrics if trial.state == State.COMPLETED and trial.data.steps else None

    def clone(self, source: Trial, flags: Flags) -> None:
        """PBT's configurations have one trial."""
        (trial,) = self.trials
        trial.clone(source, flags)
        self.flags, self.step, self._pending = flags, trial.data.steps, [{}]

    def replace(self, trial: Trial) -> None:
        """Puts a new trial in the place of one whose run is gone."""
        member = trial.data.member
        self.trials[member], self._pending[member] = self._new_trial(member), {}
