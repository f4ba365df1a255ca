"""Explains a search whose first trials did not report the objective."""

import difflib
import re
from collections.abc import Sequence

from guild_raytune.core import measurements
from guild_raytune.core.text import amount, did_you_mean, some
from guild_raytune.core.values import Flags
from guild_raytune.metrics.line_parser import LineParser, Pair, without_bar
from guild_raytune.metrics.numbers import Number
from guild_raytune.plan.goals import SEVERAL_OBJECTIVES
from guild_raytune.reporting import formatting
from guild_raytune.store.trial import TrialRecord

_LINES = 200  # from the end of a trial's output


def explain(trials: Sequence[TrialRecord]) -> str:
    name, flags = trials[0].objective.name, trials[0].data.flags
    lines = [formatting.printable(line) for line in trials[0].run.last_lines(_LINES)]
    parser = LineParser(name)
    pairs = (pair for line in lines for pair in parser.pairs(without_bar(line)))
    printed = {pair.full_name for pair in pairs if pair.is_metric and not _is_echo(pair, flags)}
    seen = sorted(
        printed.union(*(trial.journal.names() for trial in trials)) - {name, *measurements.NAMES}
    )
    listed = some(seen, 30)
    nearest = max(reversed(lines), key=lambda line: _likeness(name, line), default="")
    shown = f"\nThe nearest line of output is:\n    | {nearest[:300]}" if nearest else ""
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


def _is_echo(pair: Pair, flags: Flags) -> bool:
    """Whether the script only printed the value of a flag."""
    return isinstance(pair.number, Number) and flags.get(pair.name) == pair.number.value


def _likeness(name: str, line: str) -> tuple[float, bool]:
    words = re.findall(r"[\w/]+", line[:1000].lower())
    ratios = (difflib.SequenceMatcher(None, name.lower(), word).ratio() for word in words)
    return max(ratios, default=0), any(map(str.isdigit, line))
