"""What the search asks of a node."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from guild_raytune.events import Allocation, Source
from guild_raytune.trial.client import Briefing


@dataclass(frozen=True)
class Job:
    """One attempt of a trial."""

    run_dir: Path
    args: list[str]
    env: dict[str, str]  # what Guild adds, until a node has put its own beneath
    allocation: Allocation
    briefing: Briefing
    flags: list[str] = field(default_factory=list)
    patterns: list[Any] | None = None  # the operation's `output-scalars`
    expected: Source | None = None
    max_steps: int | None = None
    secrets: tuple[str, ...] = ()  # names, beyond those that look secret
    # The node fills in the rest.
    node: str = ""
    launcher: str = ""
    may_fork: bool = False
    ships: bool = False  # `run_dir` is a copy, whose new files go back to the search
