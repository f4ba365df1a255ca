"""An Optuna study as plain data, whichever kind of file held it."""

import json
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from typing import Any

RUNNING, COMPLETE, PRUNED, FAIL, WAITING = "RUNNING", "COMPLETE", "PRUNED", "FAIL", "WAITING"


@dataclass
class StudyTrial:
    number: int
    state: str
    started: float | None
    ended: float | None
    params: dict[str, Any] = field(default_factory=dict)
    values: list[float] = field(default_factory=list)
    intermediate: dict[int, float] = field(default_factory=dict)
    user_attrs: dict[str, Any] = field(default_factory=dict)
    system_attrs: dict[str, Any] = field(default_factory=dict)

    @property
    def is_finished(self) -> bool:
        return self.state not in (RUNNING, WAITING)

    @property
    def constraints(self) -> dict[str, float]:
        """Optuna stores a sampler's as one list, and those of `set_constraint` one by one."""
        listed = self.system_attrs.get("constraints") or []
        found = {str(index): value for index, value in enumerate(listed)}
        for key, value in self.system_attrs.items():
            if key.startswith("constraints:"):
                found[key.removeprefix("constraints:")] = value
        return found


@dataclass
class Study:
    name: str
    maximizes: list[bool]  # for each objective
    trials: list[StudyTrial] = field(default_factory=list)
    user_attrs: dict[str, Any] = field(default_factory=dict)
    system_attrs: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Distribution:
    """Without its bounds, which may change from trial to trial."""

    name: str
    is_log: bool
    choices: list[Any] | None

    @classmethod
    def parse(cls, text: str) -> "Distribution":
        stored = json.loads(text)
        attributes = stored["attributes"]
        return cls(stored["name"], bool(attributes.get("log")), attributes.get("choices"))

    def value(self, stored: float) -> Any:
        """What the script got. Optuna stores every parameter as a float."""
        if self.choices is not None:
            return self.choices[int(stored)]
        return int(stored) if self.name.startswith("Int") else float(stored)


def time_of(text: str | None, zone: tzinfo | None = None) -> float | None:
    """A time that has no zone of its own is in that one, or else local."""
    if text is None:
        return None
    time = datetime.fromisoformat(text)
    return time.replace(tzinfo=time.tzinfo or zone).timestamp()
