"""The names under which some lines of output give an objective."""

from collections.abc import Iterator, Sequence

from guild_raytune.core.values import Flags
from guild_raytune.metrics import curve
from guild_raytune.metrics.line_parser import LineParser, without_bar
from guild_raytune.metrics.numbers import Number
from guild_raytune.metrics.sources import tables
from guild_raytune.metrics.sources.printed import Printed

_MOST_NAMES = 100


def printed_names(lines: Sequence[str], flags: Flags) -> list[str]:
    """Each is tried on those lines, so that a message offers none that would fail in turn."""
    names = list(dict.fromkeys(_candidates(lines, flags)))[:_MOST_NAMES]
    return [name for name in names if _works(name, "\n".join(lines), flags)]


def _candidates(lines: Sequence[str], flags: Flags) -> Iterator[str]:
    parser, table = LineParser(), tables.Table(lambda _column: True)
    for number, line in enumerate(lines):
        if (row := table.rewrite(line)) is None:
            table.begins(line)
            row = tables.with_section(without_bar(line), "\n".join(lines[:number]))
        for pair in parser.pairs(row):
            is_echo = isinstance(pair.number, Number) and flags.get(pair.name) == pair.number.value
            if pair.is_metric and not is_echo:
                yield pair.full_name


def _works(name: str, text: str, flags: Flags) -> bool:
    printed = Printed([name], None, flags)
    scalars, problem = curve.of([*printed.read(text, 0), *printed.close(0)], curve.Rules(name))
    return not problem and any(scalar.step for scalar in scalars)
