"""Explains a search whose first trials did not report the objective."""

import difflib
import re
from collections.abc import Sequence

from guild_raytune.core import measurements
from guild_raytune.core.text import amount, did_you_mean, some
from guild_raytune.metrics import offers
from guild_raytune.metrics.line_parser import without_bar
from guild_raytune.plan.goals import SEVERAL_OBJECTIVES
from guild_raytune.reporting import formatting
from guild_raytune.store.trial import TrialRecord

_LINES = 200  # from the end of a trial's output


def explain(trials: Sequence[TrialRecord], name: str) -> str:
    flags = trials[0].data.flags
    lines = [formatting.printable(line) for line in trials[0].run.last_lines(_LINES)]
    logged = set().union(*(trial.journal.names() for trial in trials))
    seen = sorted(logged.union(offers.printed_names(lines, flags)) - {name, *measurements.NAMES})
    listed = some(seen, 30)
    nearest = max(reversed(lines), key=lambda line: _likeness(name, line), default="")
    shown = f"\nThe nearest line of output is:\n    | {nearest[:300]}" if nearest else ""
    if without_bar(nearest) != nearest:
        shown += "\nA progress bar is not read, so print the value on a line of its own too."
    terms = [term.strip() for term in re.split(r"[-+()]|\s/\s", name)]
    if set(terms) & set(seen):
        shown = f"\nIt cannot be a formula. {SEVERAL_OBJECTIVES}"
    return (
        f"{amount(len(trials), 'trial')} ended without the objective '{name}'."
        f"{did_you_mean(name, seen)}\n"
        + (f"The scalars seen were: {listed}. " if seen else "No scalar was seen. ")
        + f"Name one with --minimize or --maximize, have the script print '{name}: 0.3', or give "
        f"the operation a pattern in 'output-scalars'.{shown}"
    )


def _likeness(name: str, line: str) -> tuple[float, bool]:
    words = re.findall(r"[\w/]+", line[:1000].lower())
    ratios = (difflib.SequenceMatcher(None, name.lower(), word).ratio() for word in words)
    return max(ratios, default=0), any(map(str.isdigit, line))
