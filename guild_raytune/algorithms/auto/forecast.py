"""Estimates where each trial could end if it went on, and how wrong that may be.

A trial is expected to gain as much from its last rung on as the leaders did. The error is how much
the better trials differed in their gains from rung to rung, summed over the rungs that remain. So
it is large during a warm-up, with noise, and where slow starters catch up, and small once the order
has settled.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from guild_raytune.algorithms.auto.finals import Outcomes, observed
from guild_raytune.algorithms.curves import Array, Curves

_LEADERS = 3
_COMPARED = 8  # the best trials, whose gains give the error
_LEAST_ERROR = 0.4  # as a share of the gain that is still to come
_BEYOND_BEST = 1.2  # while few trials can be compared, the error covers more than their best gain
_NOISES = 1.5  # the error is at least so many deviations of a value
_PRIOR_ERROR = 0.25  # as a share of each gain, while few trials can be compared


@dataclass(frozen=True)
class Forecast:
    """On the scale of the `Outcomes` that it is made from."""

    finals: Array  # by row; NaN if it has no value yet, and infinite if it failed
    errors: Array  # by rung
    bound: float


def forecasts(curves: Curves) -> list[Forecast]:
    """One for each objective, and then one for the requirements if there are any."""
    return [_forecast(curves, each, number) for number, each in enumerate(observed(curves))]


def _forecast(curves: Curves, outcomes: Outcomes, number: int) -> Forecast:
    values, finals, is_log = outcomes.values, outcomes.finals.copy(), outcomes.is_log
    errors = np.zeros(values.shape[1])
    closing = _closing_gain(curves, is_log) if number == 0 else np.inf
    later, variance = finals.copy(), 0.0
    for rung in reversed(range(values.shape[1])):
        column, is_new = values[:, rung], np.isnan(finals)
        best = _best(finals, column)[:_COMPARED]
        gains = finals[best] - column[best]
        if len(best):
            gain = np.median(gains[:_LEADERS])
            variance += _variance(later[best] - column[best])
        else:
            gain, variance = 0, _first_error(values[:, 0], column) ** 2
        gain = min(gain, closing)
        finals[is_new] = column[is_new] + gain
        errors[rung] = max(np.sqrt(variance), _LEAST_ERROR * abs(gain))
        if 0 < len(best) < _COMPARED:  # or else nothing more might get far enough to be compared
            errors[rung] = max(errors[rung], _BEYOND_BEST * (gain - gains.min()))
        if number == 0 and np.isfinite(column).any() and (noise := curves.noise(rung)):
            level = np.exp(np.nanmin(column)) if is_log else 1
            errors[rung] = max(errors[rung], _NOISES * noise / level)
        later = np.where(np.isnan(column), later, column)
    return Forecast(finals, errors, outcomes.bound)


def _closing_gain(curves: Curves, is_log: bool) -> float:
    """A rate that is lowered at the end brings a gain, which lies ahead of any trial that runs."""
    if not len(ends := curves.closing_steps()) or (is_log and ends.min() <= 0):
        return np.inf
    gain = float(np.median(np.diff(np.log(ends) if is_log else ends)))
    return gain if gain < 0 else np.inf


def _best(finals: Array, column: Array) -> Any:
    """The rows that have both values, the best first."""
    rows = np.flatnonzero(np.isfinite(finals) & np.isfinite(column))
    return rows[np.argsort(finals[rows], kind="stable")]


def _variance(gains: Array) -> float:
    gains = gains[np.isfinite(gains)]
    if not len(gains):
        return 0
    squares = ((gains - gains.mean()) ** 2).sum() + (_PRIOR_ERROR * gains.mean()) ** 2
    return float(squares / len(gains))


def _first_error(firsts: Array, latest: Array) -> float:
    """No trial has gone further, so the gain so far stands in for that which is to come."""
    known = np.isfinite(firsts) & np.isfinite(latest)
    return float(_PRIOR_ERROR * np.abs(latest[known] - firsts[known]).max(initial=0))
