"""Finds the step whose weights a torch script has saved, from what `client.torch_weights` sends."""

import bisect
import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from guild_raytune.core.statements import TRAINED_FURTHER

_NUMBER = re.compile(r"\d+(?:\.\d+)?")
UNREPORTED = 0  # as a step: the script has not given the value of those weights


class Saved(NamedTuple):
    file: str
    step: int


def series_of(file: str) -> str:
    """Files whose names differ only in numbers are one series."""
    return _NUMBER.sub("N", file)


class SavedWeights:
    def __init__(self) -> None:
        self._evaluations: dict[str, tuple[str, int]] = {}  # the model, and which of its own it is
        self._times = defaultdict[str, list[float]](list)  # of each model's evaluations
        self._files: dict[str, list[str]] = {}  # in the order of their last writes
        self._trained_further: dict[str, float] = {}  # those files, with the times of their writes

    def add_evaluation(self, evaluation: str, model: str, time: float) -> None:
        self._evaluations[evaluation] = model, len(self._times[model])
        self._times[model].append(time)

    def add_write(self, file: str, time: float, evaluations: list[str]) -> None:
        if self._evaluations:  # what comes before is data, or an untrained model
            self._files.pop(file, None)
            self._files[file] = [each for each in evaluations if each in self._evaluations]
            self._trained_further[file] = time if TRAINED_FURTHER in evaluations else -math.inf

    def remove(self, file: str) -> None:
        self._files.pop(file, None)

    def delivered(self, times: Sequence[float], losses: Sequence[float]) -> Saved | None:
        """Takes each step's time and loss. None unless all the files that may count are known.

        A file that is called best comes first, and one of a numbered series last.
        """
        files = [file for file in self._files if "best" in file.lower()]
        sizes = Counter(map(series_of, self._files))
        files = files or [file for file in self._files if sizes[series_of(file)] == 1]
        steps = {file: self._step(file, times) for file in files or self._files}
        found = [Saved(file, step) for file, step in steps.items() if step is not None]
        if not found or len(found) < len(steps):
            return None
        saved_at = sorted({each.step for each in found})
        gaps = {after - before for before, after in itertools.pairwise(saved_at[:-1])}
        if not files and len(gaps) <= 1:  # it saves at fixed steps
            return found[-1]
        reported = (each for each in found if each.step != UNREPORTED)
        return min(reported, key=lambda each: _finite(losses[each.step - 1]), default=found[-1])

    def _step(self, file: str, times: Sequence[float]) -> int | None:
        """A file may also hold models that are not trained, or that are never evaluated alone."""
        if len(times) > 1 and self._trained_further[file] > times[-1]:
            is_in_step = any(times[-2] < own[-1] < times[-1] for own in self._times.values())
            return UNREPORTED if is_in_step else None
        steps = set()
        for model, number in (self._evaluations[each] for each in self._files[file]):
            own = [*self._times[model], math.inf]
            if not times or own[-2] > times[-1]:  # so the steps may not come from its evaluations
                continue
            first, end = (bisect.bisect(times, own[n]) for n in (number, number + 1))
            if end - first <= 1:
                steps.add(end if end > first else UNREPORTED)
        return steps.pop() if len(steps) == 1 else None


def _finite(loss: float) -> float:
    return loss if math.isfinite(loss) else math.inf
