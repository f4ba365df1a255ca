"""What a source gives: one number with its context, and no judgement of what it means."""

from typing import NamedTuple

from guild_raytune.core.scalars import Counters, Source
from guild_raytune.metrics.line_parser import Pair


class Reading(NamedTuple):
    source: Source
    name: str  # for a printed one, with its labels, as in `val/loss`
    value: float
    time: float
    at: int | None = None  # the step number that the script gave it
    counters: Counters = ()
    folder: str = ""  # of its TensorBoard file
    line: str = ""  # in which it was printed, if it may be a metric by which the search judges
    pair: Pair | None = None  # its place in that line


class Announcement(NamedTuple):
    """The script uses that source, which may therefore give the objective."""

    source: Source
