"""What the search asks of a node."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from guild_raytune.core.allocation import Allocation
from guild_raytune.core.events import SourceChosen
from guild_raytune.core.objective import Objective
from guild_raytune.core.scalars import Scalar
from guild_raytune.core.states import Reset
from guild_raytune.core.trial_context import TrialContext
from guild_raytune.metrics.sources.saving_code import SavingCode
from guild_raytune.runner.project_files import ProjectFiles


@dataclass(frozen=True)
class Earlier:
    """What a trial's earlier attempts have left."""

    attempts: int
    objective: Objective
    steps: list[Scalar]  # empty if the attempt goes on from a checkpoint
    metrics: dict[str, float]
    given: list[str]  # the paths in the run that the script did not write
    reset: Reset | None


@dataclass(frozen=True)
class Job:
    """One attempt of a trial."""

    run_dir: Path
    args: list[str]
    env: dict[str, str]  # what Guild adds, until a node has put its own beneath
    allocation: Allocation
    context: TrialContext
    flags: dict[str, Any] = field(default_factory=dict)
    patterns: list[Any] | None = None  # the operation's `output-scalars`
    reports: bool = False  # whether its source calls `guild_raytune.report`
    saving_code: SavingCode = field(default_factory=SavingCode)
    chosen: SourceChosen | None = None  # as in the search's other trials
    needs_objective: bool = False
    further: tuple[str, ...] = ()  # the other metrics by which it is judged
    needs_all_metrics: bool = False  # for a searcher or scheduler that may choose its own
    measured: dict[str, float] = field(default_factory=dict)  # up to its last checkpoint
    max_steps: int | None = None
    wind_down: float | None = None
    secrets: tuple[str, ...] = ()  # names, beyond those that look secret
    own_variables: tuple[str, ...] = ()  # that a fork may have of its own, beyond Guild's
    earlier: Earlier | None = None
    outputs: dict[str, bool] = field(default_factory=dict)  # its own folders; whether to make each
    project_files: ProjectFiles = field(default_factory=ProjectFiles)
    # The node fills in the rest.
    node: str = ""
    forkserver: str = ""
    may_fork: bool = False
    uploads: bool = False  # `run_dir` is a copy, whose new files go back to the search
