"""A searcher chooses configurations. Each keeps its position for as long as the search exists."""

from typing import NamedTuple, Protocol

from guild_raytune.core.events import Flags
from guild_raytune.core.results import Result


class Suggestion(NamedTuple):
    position: int
    flags: Flags


class Searcher(Protocol):
    def suggest(self) -> Suggestion | None:
        """None if there is no further configuration, or none yet."""

    def on_end(self, position: int | None, flags: Flags, result: Result | None) -> None:
        """Takes a configuration's final result, or None if it has none that can be ranked.

        The configuration may be from before a restart, or with no position from another search.
        """
