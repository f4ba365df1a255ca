"""Finds the one rule by which all of a search's trials get their value, under `rank-by=auto`."""

from collections import Counter

from guild_raytune.core.rule import AUTO, CLOSING, FOLDS, KEPT, MEAN, Rule, Values
from guild_raytune.metrics import values


class RuleChoice:
    """A rule holds if half of the completed trials show it. But one trial that keeps its best
    model is enough, since the others may have improved to their end."""

    def __init__(self, rank_by: str) -> None:
        self._follows_script = rank_by == AUTO
        self.rule = Rule.given(rank_by)
        self._trials, self._shown = 0, Counter[str]()
        self._evidence: dict[str, str] = {}
        self._stated: set[str] = set()
        self._ends = Counter[tuple[int, int]]()

    def add(self, trial: Values, steps: int) -> None:
        """For a trial that has completed."""
        if not self._follows_script or trial.diverged or not steps:
            return
        self._trials += 1
        self._shown.update(trial.evidence.keys())
        self._evidence = trial.evidence | self._evidence
        self._stated.update(trial.evidence.keys() - {*trial.guessed, MEAN})
        if trial.since_best is not None:
            end = steps, trial.since_best
            self._ends[end] = min(2, self._ends[end] + 1)
        self.rule = self._choose()

    def _choose(self) -> Rule:
        holds = {name for name, count in self._shown.items() if 2 * count >= self._trials}
        evidence = dict(self._evidence)
        if KEPT in self._shown:
            holds.add(KEPT)
        elif self._ends and (wait := values.patience(list(self._ends.elements()))):
            holds.add(KEPT)
            evidence[KEPT] = f"its trials end {wait} steps after their best"
        if not (names := [name for name in (CLOSING, FOLDS, KEPT, MEAN) if name in holds]):
            return Rule()
        return Rule(tuple(names), evidence[names[0]], names[0] in self._stated)
