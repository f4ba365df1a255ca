"""What a search wants of a trial: its objectives, and the requirements that a winner must meet."""

import math
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from guild_raytune.core.objective import Objective

SEVERAL_OBJECTIVES = (
    "Name one scalar there, add others with -Fo also-minimize=NAME or -Fo also-maximize=NAME, and "
    "set bounds with -Fo require='latency<5'."
)

_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_REQUIREMENT = re.compile(
    r"([^<>=!(),;]+?)\s*(<=|>=|<|>)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
)
_LEAST_MARGIN = 1e-12


@dataclass(frozen=True)
class Requirement:
    name: str
    comparison: str
    bound: float

    def margin(self, value: float) -> float:
        """How far beyond the bound the value lies, relative to it. Above 0 is a miss."""
        if not math.isfinite(value):
            return math.inf
        distance = abs(value - self.bound) / (abs(self.bound) or 1)
        is_met = _COMPARISONS[self.comparison](value, self.bound)
        return -distance if is_met else max(distance, _LEAST_MARGIN)

    def __str__(self) -> str:
        return f"{self.name}{self.comparison}{self.bound:.12g}"


def parse_requirements(given: Any) -> tuple[Requirement, ...]:
    parts = given if isinstance(given, list) else str(given).split(",")
    found = [match for part in parts if (match := _REQUIREMENT.fullmatch(str(part).strip()))]
    if not found or len(found) < len(parts) or not all(math.isfinite(float(m[3])) for m in found):
        raise ValueError("comparisons of a metric with a number, such as 'latency<5,recall>=0.9'")
    return tuple(Requirement(match[1], match[2], float(match[3])) for match in found)


@dataclass(frozen=True)
class Goals:
    objective: Objective  # it counts the steps, and chooses the winner
    others: tuple[Objective, ...] = ()
    requirements: tuple[Requirement, ...] = ()

    @property
    def objectives(self) -> tuple[Objective, ...]:
        return self.objective, *self.others

    @property
    def further_names(self) -> list[str]:
        """The metrics that it needs beside the first objective."""
        names = [each.name for each in self.others] + [each.name for each in self.requirements]
        return [name for name in dict.fromkeys(names) if name != self.objective.name]

    @property
    def is_plain(self) -> bool:
        return not (self.others or self.requirements)

    def losses(self, metrics: Mapping[str, float]) -> list[float]:
        """One for each objective. It is NaN if it is missing, and infinite if it is not finite."""

        def loss(objective: Objective) -> float:
            if (value := metrics.get(objective.name)) is None:
                return math.nan
            return objective.loss(value) if math.isfinite(value) else math.inf

        return [loss(objective) for objective in self.objectives]

    def margin(self, metrics: Mapping[str, float]) -> float:
        """The worst margin. It is NaN if no requirement is missed but a metric is unknown."""
        known = [
            each.margin(metrics[each.name]) for each in self.requirements if each.name in metrics
        ]
        worst = max(known, default=0)
        return worst if worst > 0 or len(known) == len(self.requirements) else math.nan

    def violation(self, metrics: Mapping[str, float]) -> float:
        """0 if every requirement is met."""
        margin = self.margin(metrics)
        return math.inf if math.isnan(margin) else max(0, margin)
