"""Tells which trials failed alike."""

import re

from guild_raytune.search.trial_state import TrialData

_VARYING = re.compile(r"\b[0-9a-f]{8,}\b|0x[0-9a-f]+|-?\d[\d.e+-]*")  # run ids and numbers


def describe(trial: TrialData) -> str:
    return trial.cause if trial.cause and trial.message.startswith("exited") else trial.message


def kind(trial: TrialData) -> str:
    """The same for trials that failed alike."""
    return _VARYING.sub("#", describe(trial))


def is_known(trial: TrialData, cause: str) -> bool:
    """Whether that error has ended an attempt that earlier files cannot have held up."""
    known = (attempt["cause"] for attempt in trial.attempts if "cause" in attempt)
    return _VARYING.sub("#", cause) in [_VARYING.sub("#", each) for each in known]
