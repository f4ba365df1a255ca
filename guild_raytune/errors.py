"""Errors that the user can act on. Entry points print them as one message, with no traceback."""

import difflib
from collections.abc import Iterable


class RayTuneError(Exception):
    """Its text names the cause and the remedy."""


class UsageError(RayTuneError):
    """What was asked for cannot be done."""


class RayError(RayTuneError):
    """Ray did not start, died, or does not run our trials."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence with the nearest of the known names, and a leading space; or nothing."""
    by_lower = {other.lower(): other for other in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0.5)
    return f" Did you mean '{by_lower[nearest[0]]}'?" if nearest else ""
