"""Ranks trials from their printed logs, as a search does."""

import itertools
from dataclasses import dataclass

from guild_raytune.core.objective import Objective
from guild_raytune.core.rule import Rule, Values
from guild_raytune.core.scalars import Source
from guild_raytune.metrics import curve, values
from guild_raytune.metrics.curve import Rules
from guild_raytune.metrics.sources.printed import Printed
from guild_raytune.search.rule_choice import RuleChoice


@dataclass
class Read:
    curve: list
    values: Values
    problem: str
    scalars: list
    value: float | None = None


@dataclass
class Ranked:
    trials: list
    rule: Rule


def replay(log, rules):
    """As `curve.of`, for a log in which a source stands where the script announces it."""
    made, scalars = curve.Curve(rules), []
    for kind, items in itertools.groupby(log, type):
        if kind is Source:
            for source in items:
                made.expect(source)
        else:
            scalars += made.add(list(items))
    return scalars + made.close(), made.problem


def read(log, objective, told=()):
    """`log` is a text, or a list of readings."""
    objective = Objective.parse(objective)
    if isinstance(log, str):
        printed = Printed([objective.name], None, [])
        log = [*printed.read(log, 0), *printed.close(0)]
    scalars, problem = replay([*told, *log], Rules(objective.name))
    (record := values.Record()).add(scalars)
    return Read(list(record.curve), values.of(record, objective), problem, scalars)


def rank(logs, objective, rank_by="auto", told=()):
    trials, choice = [read(log, objective, told) for log in logs], RuleChoice(rank_by)
    for trial in trials:
        choice.add(trial.values, len(trial.curve))
    for trial in trials:
        trial.value = choice.rule.value(trial.values)
    return Ranked(trials, choice.rule)
