"""What a search found. The summary, the status, the report and `load()` all take it from here."""

from collections import defaultdict
from functools import cached_property

from guild_raytune.core.states import State
from guild_raytune.search import failures
from guild_raytune.search.trial_state import TrialData
from guild_raytune.store.search import SearchRecord


class Analysis:
    def __init__(self, search: SearchRecord) -> None:
        self.search, self.trials, self.best = search, search.trials, search.best
        self.objective = search.goals.objective
        # A script may run several experiments, each with its own objective.
        self.scores = [s for s in search.scores() if s.trials[0].objective == self.objective]
        self.leaders = [score for score in self.scores if score.is_feasible]

    @property
    def flags(self) -> list[str]:
        """The searched ones, less those that tell the trials of a configuration apart."""
        averaged = self.search.plan.averaged if self.search.plan else ()
        return [name for name in self.search.data.space if name not in averaged]

    @cached_property
    def failures(self) -> list[tuple[str, list[TrialData]]]:
        """The failed trials by their cause. The commonest comes first."""
        groups = defaultdict(list)
        for trial in self._in_state(State.FAILED):
            groups[failures.kind(trial)].append(trial)
        commonest = sorted(groups.values(), key=len, reverse=True)
        return [(failures.describe(alike[0]), alike) for alike in commonest]

    @cached_property
    def others_without_value(self) -> list[tuple[str, list[TrialData]]]:
        """The trials that were terminated or have diverged, by what became of them."""
        groups = defaultdict(list)
        for trial in self._in_state(State.TERMINATED):
            groups[trial.message].append(trial)
        for trial in self._in_state(State.COMPLETED, State.PRUNED):
            if trial.values.diverged and trial.value(self.search.rule) is None:
                groups[f"ended with {trial.values.diverged}"].append(trial)
        return list(groups.items())

    def _in_state(self, *states: State) -> list[TrialData]:
        return [trial.data for trial in self.trials if trial.state in states]

    @cached_property
    def full_steps(self) -> int:
        """Those of a whole training, or 0 unless the trials agree on that."""
        lengths = {t.steps for t in self._in_state(State.COMPLETED) if not t.values.diverged}
        longest = max((trial.steps for trial in self._in_state(State.PRUNED)), default=0)
        return lengths.pop() if len(lengths) == 1 and longest <= max(lengths) else 0

    @cached_property
    def _skipped(self) -> list[tuple[TrialData, int]]:
        """Each pruned trial, with the steps that it lacks."""
        pruned = self._in_state(State.PRUNED) if self.full_steps else []
        return [(trial, self.full_steps - trial.steps) for trial in pruned if trial.steps]

    @property
    def steps_saved(self) -> int:
        return sum(steps for _, steps in self._skipped)

    def seconds_saved(self, kind: str) -> float:
        """What those steps would have used, at each trial's own pace."""
        return sum(_held(trial, kind) * steps / trial.steps for trial, steps in self._skipped)

    def seconds_used(self, kind: str) -> float:
        """Seconds, times the `cpus` or `gpus` that were held."""
        return sum(_held(trial.data, kind) for trial in self.trials)


def _held(trial: TrialData, kind: str) -> float:
    ended = (attempt for attempt in trial.attempts if attempt["ended"])
    return sum((a["ended"] - a["started"]) * a[kind] * a["workers"] for a in ended)
