"""Refuses a change to a search after which its earlier trials could not be compared."""

from typing import Any

from guild_raytune.core.errors import UsageError
from guild_raytune.core.text import did_you_mean
from guild_raytune.plan.plan import Plan, canonical


def check(earlier: Plan, plan: Plan) -> None:
    _check_new_flags(earlier, plan)
    free = set() if plan.rows else {*plan.space.dimensions, *earlier.space.dimensions}
    free -= {plan.options.gpu_by}
    old, new = (_essence(each, free, plan.is_changed) for each in (earlier, plan))
    for name in old | new:
        if canonical(old.get(name)) != canonical(new.get(name)):
            raise UsageError(
                f"cannot go on with a changed search: {name} was {old.get(name, 'not given')}, "
                f"and is now {new.get(name)}. Start a new search; with -Fo prev-trials=ID it "
                "learns from this one."
            )


def _check_new_flags(earlier: Plan, plan: Plan) -> None:
    """A flag that the script refuses would fail every later trial."""
    if not plan.unset:
        return
    known = [*earlier.flags, *plan.unset]
    for name in plan.flags:
        if name not in known and not name.startswith("+"):  # by which Hydra adds a key
            raise UsageError(
                f"the script shows no flag '{name}'.{did_you_mean(name, known)} If it does take "
                "that flag, start a new search with it."
            )


def _essence(plan: Plan, free: set[str], is_changed: bool) -> dict[str, Any]:
    """The points of a space that has changed go by their flags, and not by their positions."""
    return {f"flag {name}": value for name, value in plan.flags.items() if name not in free} | {
        "the batch file": plan.rows,
        "where": plan.rows and plan.options.where,
        "average-over": plan.options.average_over,
        "pass-as": plan.options.pass_as,
        "when": sorted(f"{each.flag}:{each}" for each in plan.options.when),
        "the way of choosing trials": "a grid" if plan.grid_size and not is_changed else "drawing",
    }
