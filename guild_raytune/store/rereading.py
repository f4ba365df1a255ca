"""Reads a stored trial again for another objective, so that a restart need not train it again."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guild_raytune.core import metric_names
from guild_raytune.core.scalars import OUTPUT, REPORT, TENSORBOARD, Scalar
from guild_raytune.core.statements import BOUNDARIES, Says
from guild_raytune.metrics import curve
from guild_raytune.metrics.readings import Reading, stating
from guild_raytune.metrics.sources.printed import Printed
from guild_raytune.store import script_events
from guild_raytune.store.trial import STARTS_AFRESH, TrialRecord

# These hold whatever the objective is.
_OF_THE_TRAINING = (*BOUNDARIES, Says.KEPT, Says.SAVED, Says.RESTORED, Says.HOLDS)


@dataclass(frozen=True)
class Reread:
    scalars: list[Scalar]  # all that the trial's journal would then hold
    source: str | None
    problem: str = ""

    @property
    def has_steps(self) -> bool:
        return any(scalar.step for scalar in self.scalars)


def reread(trial: TrialRecord, name: str, patterns: list[Any] | None) -> Reread:
    """From the first source that has that objective, in the order in which they are preferred."""
    stored = list(trial.journal)
    others = [s._replace(step=0, counters=()) for s in stored if not s.statement and s.name != name]
    sources = [(TENSORBOARD.name, _in_files(trial)), (OUTPUT.name, _printed(trial, name, patterns))]
    if trial.data.source not in (None, OUTPUT.name, TENSORBOARD.name):
        sources.insert(0, (trial.data.source, _logged(stored, name)))
    for source, readings in sources:
        scalars, problem = curve.of(readings, curve.Rules(name))
        if problem or any(scalar.step for scalar in scalars):
            found = (each for each in scalars if each.step or each.statement)
            return Reread(list(heapq.merge(others, found, key=lambda s: s.time)), source, problem)
    return Reread(others, None)


def _logged(stored: list[Scalar], name: str) -> Iterator[Reading]:
    has_name = any(each.name == name for each in stored)
    for each in stored:
        if each.statement and each.statement.says in _OF_THE_TRAINING:
            yield stating(REPORT, each.statement, each.time, 1)
        elif each.name == name or (not has_name and metric_names.same(each.name, name)):
            yield Reading(REPORT, name, each.value, each.time, each.at)


def _in_files(trial: TrialRecord) -> Iterator[Reading]:
    for name, value, time, at, path, *_ in script_events.read(trial.run.dir):
        folder = str(Path(path).relative_to(trial.run.dir))
        yield Reading(TENSORBOARD, name, value, time, at, (("step", at or 0),), folder)


def _printed(trial: TrialRecord, name: str, patterns: list[Any] | None) -> Iterator[Reading]:
    printed, time = Printed([name], patterns, trial.data.flags), 0.0
    for each in trial.journal:
        if each.statement and each.statement.says == Says.RANKS:
            yield stating(OUTPUT, each.statement, each.time)
    attempts = (each for each in trial.data.attempts if not each["step"])
    notes_left = sum(1 for _ in attempts) - 1  # the attempts before those were all repeated
    for text, time in trial.run.timed_output():
        if notes_left <= 0:
            yield from printed.read(text, time)
        elif STARTS_AFRESH in text:
            notes_left -= 1
    yield from printed.close(time)
