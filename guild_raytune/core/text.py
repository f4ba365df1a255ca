"""Pieces of text that several messages share."""

import difflib
import re
import signal
from collections.abc import Iterable

COLOUR = re.compile(r"\x1b\[[\d;]*m")


def amount(count: float, noun: str) -> str:
    return f"{count:g} {noun}{'' if count == 1 else 's'}"


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence with the nearest of the known names, and a leading space; or nothing."""
    by_lower = {other.lower(): other for other in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0.5)
    return f" Did you mean '{by_lower[nearest[0]]}'?" if nearest else ""


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 3 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def signal_name(signum: int) -> str:
    return signal.Signals(signum).name if signum in list(signal.Signals) else f"signal {signum}"


def some(names: list[str], most: int, separator: str = ", ") -> str:
    """The first of them, and an ellipsis if there are more."""
    return separator.join(names if len(names) <= most else [*names[:most], "..."])
