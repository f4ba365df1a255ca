"""The rules by which a curve becomes one value, and what a trial is worth under each."""

from dataclasses import dataclass, field

AUTO = "auto"
CLOSING, FOLDS, KEPT, MEAN, BEST, LAST = "closing", "folds", "kept", "mean", "best", "last"


@dataclass(frozen=True)
class Values:
    """docs/run-format.md describes these fields, which trial.json stores."""

    by_rule: dict[str, float] = field(default_factory=dict)  # only finite ones
    steps: dict[str, int] = field(default_factory=dict)  # for a rule whose value is one step's
    evidence: dict[str, str] = field(default_factory=dict)  # for the rules that the script shows
    guessed: list[str] = field(default_factory=list)  # those of them that it does not state
    since_best: int | None = None  # steps, if it may have stopped by patience
    diverged: str = ""  # what shows that
    noise: float = 0  # from step to step, towards its end
    total: float = 0  # of its curve, which tells it from another that ends alike
    folds: list[float] = field(default_factory=list)  # the value of each
    kept_metrics: dict[str, float] = field(default_factory=dict)  # if it keeps an earlier model


@dataclass(frozen=True)
class Rule:
    """A search has one. A trial that lacks the first of `names`, as a pruned one lacks a closing
    statement, has the next. After all of them comes the last value."""

    names: tuple[str, ...] = (LAST,)
    evidence: str = ""
    is_settled: bool = False  # by the user or by the script, so no other rule is a rival

    @classmethod
    def given(cls, rank_by: str) -> "Rule":
        """For `auto`, the rule until a trial has completed."""
        return cls() if rank_by == AUTO else cls((rank_by,), is_settled=True)

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def takes_best_step(self) -> bool:
        return FOLDS not in self.names and not {KEPT, BEST}.isdisjoint(self.names)

    def applied_to(self, trial: Values) -> str:
        return next((name for name in self.names if name in trial.by_rule), LAST)

    def takes_kept(self, trial: Values) -> bool:
        """Whether its value is that of the model which the script keeps."""
        kept = trial.steps.get(KEPT)
        return KEPT in self.names and trial.steps.get(self.applied_to(trial), kept) == kept

    def value(self, trial: Values) -> float | None:
        return trial.by_rule.get(self.applied_to(trial))
