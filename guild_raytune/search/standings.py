"""Which configuration leads, by a rule that the trials themselves may yet change."""

from collections.abc import Iterable

from guild_raytune.algorithms.history import History
from guild_raytune.core.states import State
from guild_raytune.search.configuration import Configuration
from guild_raytune.search.ranking import Score
from guild_raytune.search.rule_choice import RuleChoice
from guild_raytune.search.trial import Trial
from guild_raytune.search.trial_state import TrialData


class Standings:
    def __init__(self, history: History) -> None:
        self._history, self._choice = history, RuleChoice(history.plan.options.rank_by)
        self._ended: list[Configuration] = []
        self.best: Score[Trial] | None = None
        self.without_better = 0  # configurations that have ended since the best

    def learn(self, trials: Iterable[TrialData]) -> bool:
        """Takes trials that have ended, and returns whether they have changed the rule."""
        for trial in trials:
            if trial.state == State.COMPLETED:
                self._choice.add(trial.values, trial.steps)
        before, self._history.rule = self._history.rule, self._choice.rule
        if before.names != self._choice.rule.names:
            ended, self._ended, self.best = self._ended, [], None
            for configuration in ended:
                configuration.end()
                self.add(configuration)
        return before != self._choice.rule

    def add(self, configuration: Configuration) -> bool:
        """Takes one that has ended, and returns whether it is the best so far."""
        self._ended.append(configuration)
        score = configuration.score
        if score and score.is_feasible and (not self.best or score < self.best):
            self.best, self.without_better = score, 0
            return True
        self.without_better += 1
        return False
