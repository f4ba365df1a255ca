"""The final value of each trial, which is imputed for those that are running or were pruned."""

from dataclasses import dataclass, replace

import numpy as np

from guild_raytune.algorithms.curves import Array, Curves


@dataclass(frozen=True)
class Outcomes:
    """Of one objective or of the requirements, on a scale of its own on which lower is better."""

    values: Array  # by row and rung
    finals: Array  # by row; NaN if it is unknown, and infinite if the trial failed
    bound: float  # for the margin of the requirements, the highest value that meets them
    is_log: bool


def observed(curves: Curves) -> list[Outcomes]:
    """One for each objective, and then one for the requirements if there are any."""
    return [_observed(curves, number) for number in range(curves.values.shape[2])]


def _observed(curves: Curves, number: int) -> Outcomes:
    values, finals = curves.values[:, :, number], curves.final[:, number]
    if number == 0:
        finals = curves.levels()
        finals[list(curves.estimates)] = list(curves.estimates.values())
    # A margin plus one is the ratio of a metric to its bound, so the bound becomes 1.
    bound = 1.0 if number == curves.objectives else 0.0
    values, finals = values + bound, finals + bound
    is_log = not ((values <= 0).any() or (finals <= 0).any())  # losses and costs change by factors
    if is_log:
        values, finals, bound = np.log(values), np.log(finals), 0
    finals[list(curves.failed)] = np.inf
    return Outcomes(values, finals, bound, is_log)


def imputed(curves: Curves) -> list[Outcomes]:
    """A trial takes the place that it had at its last rung among those that went further.

    The forecasts by which trials are pruned would not do, since they grant every trial the gain of
    the leaders. The sooner a hopeless trial was pruned, the better it would look.
    """
    return [replace(each, finals=_match_quantiles(each)) for each in observed(curves)]


def _match_quantiles(outcomes: Outcomes) -> Array:
    finals = outcomes.finals.copy()
    for column in outcomes.values.T[::-1]:
        went_on, is_new = np.isfinite(finals) & np.isfinite(column), np.isnan(finals)
        values = column[is_new]
        if went_on.any():
            early, late = np.sort(column[went_on]), np.sort(finals[went_on])
            beyond = values - np.clip(values, early[0], early[-1])
            values = np.interp(values, early, late) + beyond
        finals[is_new] = values
    return finals
