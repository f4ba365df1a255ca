"""The analysis as the report shows it: with secrets masked, and with an axis for each flag."""

import math
import random
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from guild_raytune.reporting import formatting
from guild_raytune.reporting.analysis import Analysis
from guild_raytune.reporting.report.contents.masking import Masker
from guild_raytune.store.search import SearchRecord

_LEAST_FOR_IMPORTANCE = 6


@dataclass(frozen=True)
class Axis:
    """One flag's values over the ranked configurations."""

    name: str
    values: list[float]  # for text flags, positions in `labels`; NaN where a flag did not apply
    labels: list[str] | None
    log: bool

    @property
    def known(self) -> list[float]:
        return [value for value in self.values if not math.isnan(value)]


class MaskedAnalysis(Analysis):
    def __init__(self, search: SearchRecord, masker: Masker) -> None:
        super().__init__(search)
        self.masker = masker

    def masked(self, text: str) -> str:
        return self.masker.text(text)

    def flag(self, name: str, value: Any) -> str:
        return formatting.flag_value(self.masker.flag(name, value))

    @cached_property
    def axes(self) -> list[Axis]:
        axes = (self._axis(name) for name in self.flags)
        return [axis for axis in axes if len(set(axis.known)) > 1]

    def _axis(self, name: str) -> Axis:
        flags = [found.trials[0].data.flags for found in self.scores]
        values = [each[name] for each in flags if name in each]
        shown = (self.masker.flag(name, value) for value in values)
        if all(_is_finite_number(value) for value in shown):
            log = self.search.data.space[name]["log"] and min(values, default=1) > 0
            return Axis(name, [each.get(name, math.nan) for each in flags], None, log)
        texts = sorted({str(value): value for value in values}.items())
        positions = {text: position for position, (text, _) in enumerate(texts)}
        places = [positions[str(each[name])] if name in each else math.nan for each in flags]
        return Axis(name, places, [self.flag(name, value) for _, value in texts], False)

    @cached_property
    def importance(self) -> dict[str, float]:
        """Optuna's fANOVA, on ranks so that one diverged trial does not explain everything."""
        if len(self.axes) < 2 or len(self.scores) < _LEAST_FOR_IMPORTANCE:
            return {}
        import optuna
        from optuna.distributions import CategoricalDistribution, FloatDistribution

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        losses = sorted({found.loss for found in self.scores})
        if len(losses) < 2:
            return {}
        ranks, study = {loss: rank for rank, loss in enumerate(losses)}, optuna.create_study()
        distributions: dict[str, Any] = {
            axis.name: CategoricalDistribution(range(len(axis.labels)))
            if axis.labels
            else FloatDistribution(min(axis.known), max(axis.known), log=axis.log)
            for axis in self.axes
        }
        rng = random.Random(0)
        for row in range(0, len(self.scores), 1 + len(self.scores) // 300):
            # Where a flag did not apply, a random value stops it from mirroring its parent.
            given = ((axis, axis.values[row]) for axis in self.axes)
            params = {a.name: rng.choice(a.known) if math.isnan(v) else v for a, v in given}
            rank = ranks[self.scores[row].loss]
            study.add_trial(
                optuna.trial.create_trial(params=params, distributions=distributions, value=rank)
            )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            evaluator = optuna.importance.FanovaImportanceEvaluator(n_trees=24, max_depth=8, seed=0)
            return optuna.importance.get_param_importances(study, evaluator=evaluator)


def _is_finite_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)
