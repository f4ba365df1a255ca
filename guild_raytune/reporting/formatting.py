"""How values, flags and commands are written for people."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from guild_raytune.core import privacy, secret_names
from guild_raytune.core.objective import Objective
from guild_raytune.core.states import State
from guild_raytune.core.text import COLOUR
from guild_raytune.core.values import Flags
from guild_raytune.plan.goals import Goals
from guild_raytune.search.trial_state import TrialData
from guild_raytune.store import compare_columns, mean_curve
from guild_raytune.store.search import SearchRecord
from guild_raytune.store.trial import TrialRecord

PARTIAL_WINNER = (
    "No trial ran to its end with a result, so trials were compared at the steps that they reached."
)


def number(value: float, rivals: Iterable[float] = ()) -> str:
    """With as many digits as tell it from each rival that differs."""
    others = [each for each in rivals if each != value]
    extra = next((n for n in range(12) if all(_text(value, n) != _text(o, n) for o in others)), 12)
    return _text(value, extra)


def _text(value: float, extra: int) -> str:
    if 1000 <= abs(value) < 1e9:
        return f"{value:.{1 + extra}f}".removesuffix(".0")
    is_plain = 0.1 <= abs(value) < 1000 or value == 0
    return f"{value:.{3 + extra}{'f' if is_plain else 'g'}}"


def flag_value(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = f"{value:.3g}" if isinstance(value, float) and len(repr(value)) > 8 else str(value)
    return printable(text if len(text) <= 40 else text[:37] + "...")


def flags(values: Flags, names: Iterable[str]) -> str:
    shown = {name: privacy.masked_flag(name, values[name]) for name in names if name in values}
    return " ".join(f"{printable(name)}={flag_value(value)}" for name, value in shown.items())


def flag_range(name: str, text: str) -> str:
    """`text` tells the values of a searched flag, as in `one of a, b`."""
    listed = re.match(r"(?:one of|tried from|tried) ([^\s,]+(?:, [^\s,]+)*)", text)
    if listed and any(secret_names.names_a_secret(name, c) for c in listed[1].split(", ")):
        return privacy.MASK
    return printable(privacy.mask_named(text))


def metrics(
    values: Mapping[str, float], names: Iterable[str], rivals: Sequence[Mapping[str, float]] = ()
) -> str:
    shown = {
        name: number(values[name], (other[name] for other in rivals if name in other))
        for name in names
        if name in values
    }
    return " ".join(f"{printable(name)}={text}" for name, text in shown.items())


def printable(text: str) -> str:
    """Without what a terminal would act on."""
    return re.sub(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]", " ", COLOUR.sub("", text))


def outcome(trial: TrialData) -> str:
    if trial.state == State.PRUNED:
        return f"pruned at step {trial.steps}"
    return trial.state.value


def goal(objective: Objective) -> str:
    return f"{'maximizing' if objective.maximize else 'minimizing'} {objective.name}"


def goals(wanted: Goals) -> str:
    text = " and ".join(map(goal, wanted.objectives))
    return text + (f", requiring {requirements(wanted)}" if wanted.requirements else "")


def requirements(wanted: Goals) -> str:
    return " and ".join(map(str, wanted.requirements))


def tally(trials: Iterable[TrialRecord]) -> str:
    states = [trial.state for trial in trials]
    always = (State.COMPLETED, State.PRUNED, State.FAILED)
    shown = [*always, *(state for state in State if state not in always and state in states)]
    return ", ".join(f"{states.count(state)} {state.value}" for state in shown)


def compare_command(search: SearchRecord) -> str:
    command = f"guild compare -Ft {search.tag}"
    if not search.best:
        return command
    has_ranks = search.plan or search.data.kind == "import"
    if has_ranks and compare_columns.needs_ranks(search.trials, search.scores()):
        is_current = search.best.trials[0].run.get(compare_columns.RANK) == 1
        return f"{command} --min {compare_columns.RANK}" if is_current else command
    objective = search.best.trials[0].objective
    name = mean_curve.name_of(objective.name) if search.data.members > 1 else objective.name
    return f"{command} --{objective.mode} {shlex.quote(name)}"


def rerun_command(trial: TrialRecord) -> str | None:
    """Only a trial with a command of its own can run alone."""
    return None if trial.data.origin else f"guild run --proto {trial.run.short_id}"
