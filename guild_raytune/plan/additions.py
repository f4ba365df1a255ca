"""Checks what a person asks of a running search: a configuration, or other limits or ranges."""

from typing import Any

from guild_raytune.core.errors import UsageError
from guild_raytune.core.text import did_you_mean
from guild_raytune.core.values import Flags
from guild_raytune.plan import changes, rules
from guild_raytune.plan.dimensions import Choice
from guild_raytune.plan.notation import parse_dimension
from guild_raytune.plan.options import SETTABLE, TABLE
from guild_raytune.plan.plan import Plan


def settings(plan: Plan, given: Flags) -> Flags:
    """The values under their proper names."""
    values = {_setting(plan, name, value): value for name, value in given.items()}
    if not values:
        raise UsageError(
            f"give a flag a range, or a value to one of {', '.join(SETTABLE)}, as in max-trials=80"
        )
    if type(count := values.get("max-trials")) not in (int, type(None)):
        raise UsageError(f"max-trials must be a whole number, but is '{count}'")
    rules.check(changed := plan.after_set(values))
    changes.check(plan, changed)
    if changed.flags is not plan.flags and not (
        plan.searcher.follows_space and plan.scheduler.follows_space
    ):
        raise UsageError(
            "this searcher or scheduler keeps its space while it runs. Stop the search, and give "
            "the new range to 'guild run --restart'."
        )
    if changed.needs_objective and not plan.needs_objective:
        raise UsageError(
            "that limit counts the objective, and this search was started without one. Use "
            "time-budget or max-trials."
        )
    return values


def _setting(plan: Plan, name: str, value: Any) -> str:
    option = name.replace("_", "-")
    if option in SETTABLE:
        return option
    if name in plan.flags or (option not in TABLE and parse_dimension(name, value)):
        return name
    hint = did_you_mean(option, [*SETTABLE, *plan.flags])
    raise UsageError(
        f"{option} cannot be set while a search runs.{hint} "
        f"These can: {', '.join(SETTABLE)}, and the range of a flag. For other options, stop it "
        "and use --restart with -Fo."
    )


def configuration(plan: Plan, given: Flags, known: list[str]) -> Flags:
    """All its flags. A searched flag that is left out has the script's default."""
    space = plan.space
    if not given:
        raise UsageError("give the flags of the configuration, as in lr=0.003")
    given = {name: _checked(plan, name, value, known) for name, value in given.items()}
    flags = space.flags_at(plan.defaults | given)
    flags = {name: value for name, value in flags.items() if name not in plan.averaged}
    for each in space.conditions:
        if each.flag in given and each.flag not in flags:
            raise UsageError(f"{each.flag} applies only when {each}. Give that too, or drop it.")
    if not space.allows(flags):
        raise UsageError(f"where='{plan.options.where}' rules that out. Give other values.")
    if (name := plan.options.gpu_by) and flags.get(name) not in plan.flags[name]:
        raise UsageError(f"gpu-by places trials by {name}, so give it one of {plan.flags[name]}")
    return flags


def _checked(plan: Plan, name: str, value: Any, known: list[str]) -> Any:
    if name not in known:
        raise UsageError(
            f"this search has no flag '{name}'.{did_you_mean(name, known)} Its flags are: "
            f"{', '.join(known)}."
        )
    if name in plan.averaged:
        raise UsageError(f"each configuration runs with every value of {name}. Leave it out.")
    if isinstance(value, list) or parse_dimension(name, value):
        raise UsageError(f"raytune:add takes one value for each flag, but {name} is {value}")
    dimension, kind = plan.space.dimensions.get(name), plan.types.get(name)
    if isinstance(dimension, Choice):
        if value in dimension:
            return dimension.values[dimension.values.index(value)]
    elif dimension:
        kind = "int" if dimension.integer else "float"
    if kind in ("int", "float") and type(value) not in ((int,) if kind == "int" else (int, float)):
        wanted = "a whole number" if kind == "int" else "a number"
        raise UsageError(f"{name} must be {wanted}, but is '{value}'")
    return float(value) if kind == "float" else value
