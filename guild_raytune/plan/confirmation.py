"""The plan by which `raytune:confirm` runs a search's leaders again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from guild_raytune.core.values import Flags
from guild_raytune.plan.plan import Plan

# Each configuration runs in full, so whatever chooses or stops trials is left out.
_DROPPED = """searcher scheduler grace-period reduction-factor perturb-every prev-trials when where
time-budget step-budget target patience gpu-by resize resize-by resize-times resize-reserve
resize-workers retry-failed publish""".split()


def plan(
    first: Plan, search_id: str, leaders: Sequence[Flags], name: str, values: list[Any]
) -> Plan:
    """`leaders` are the flags of the configurations, and `name` is the flag that takes `values`."""
    folds = {flag: first.flags[flag] for flag in first.averaged if flag != name}
    shared = {
        flag: [value] if isinstance(value, list) else value
        for flag, value in leaders[0].items()
        if flag not in first.searched and all(flag in f and f[flag] == value for f in leaders)
    }
    flags = shared | folds | {name: values}
    rows = [{n: [v] for n, v in each.items() if n not in flags} for each in leaders]
    options = {n: v for n, v in first.given_options.items() if n not in _DROPPED}
    if first.options.max_concurrent == 0:
        del options["max-concurrent"]
    return replace(
        first,
        flags=flags,
        rows=rows,
        given_objective=str(first.objective),
        given_options=options | {"average-over": name},
        max_trials=None,
        confirms=search_id,
        also_averaged=list(folds),
    )
