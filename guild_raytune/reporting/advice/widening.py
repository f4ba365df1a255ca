"""The command that goes on with a search, in a range that is wider at one end."""

import math
import shlex

from guild_raytune.plan.dimensions import Choice, Range
from guild_raytune.plan.plan import Plan
from guild_raytune.store.search import SearchRecord


def command(
    search: SearchRecord, plan: Plan, name: str, dimension: Range | Choice, end: str
) -> str:
    """A positive range stays positive, and one below 1 goes no further than 1."""
    wider = _choice(dimension, end) if isinstance(dimension, Choice) else _range(dimension, end)
    flag = f"{shlex.quote(name)}={shlex.quote(wider)}"
    return f"guild run --restart {search.run.short_id} {flag}{_more_budget(search, plan)}"


def _choice(dimension: Choice, end: str) -> str:
    values = sorted(set(dimension.values), reverse=end == "low")
    inner, edge = values[-2:]
    further = edge * edge / inner if inner * edge > 0 else 2 * edge - inner
    if all(type(value) is int for value in values):
        further = math.floor(further) if end == "low" else math.ceil(further)
    else:
        further = float(f"{min(further, (1 + edge) / 2) if 0 < edge < 1 else further:.3g}")
    listed = [str(value) for value in sorted([*values, further])]
    return f"[{','.join(listed)}]" if dimension.listed else f"choice[{':'.join(listed)}]"


def _range(dimension: Range, end: str) -> str:
    low, high, step = dimension.low, dimension.high, dimension.step
    factor = 4 if dimension.integer else 10
    if end == "low":
        least = low / factor if low > 0 else -math.inf
        low = least if dimension.log else max(2 * low - high, least)
        if step:
            low = dimension.low - step * max(1, (dimension.low - low) // step)
    else:
        most = 1 if high < 1 else math.inf
        high = min(high * factor if dimension.log else 2 * high - low, most)
    numbers = [low, high, *filter(None, [step])]
    if dimension.integer:
        name, texts = "logint" if dimension.log else "randint", [str(math.ceil(n)) for n in numbers]
    else:
        name = "loguniform" if dimension.log else "uniform"
        texts = [str(float(f"{n:.10g}")) for n in numbers]
    return f"{'quniform' if step else name}[{':'.join(texts)}]"


def _more_budget(search: SearchRecord, plan: Plan) -> str:
    """As much again. A restart has its time budget anew."""
    counted = {"step-budget": plan.options.step_budget, "patience": plan.options.patience}
    more = "".join(f" -Fo {name}={2 * limit}" for name, limit in counted.items() if limit)
    if plan.is_open_ended or (plan.grid_size and not plan.max_trials):
        return more
    return f"{more} -m {2 * max(plan.configurations, len(search.configurations))}"
