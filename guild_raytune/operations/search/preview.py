"""`--print-trials`, `--save-trials`, `--print-cmd` and `--stage-trials`, which start no trial."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from guild_raytune.algorithms import grid_and_random
from guild_raytune.compat.guild.operation import Operation, encode_flag, print_trials
from guild_raytune.compat.guild.runs import Run
from guild_raytune.core.errors import UsageError
from guild_raytune.core.states import State
from guild_raytune.core.values import Flags
from guild_raytune.flags.invocation import Invocation
from guild_raytune.launch import batch_files
from guild_raytune.plan.plan import Plan
from guild_raytune.reporting import formatting
from guild_raytune.runner.command import TrialCommand
from guild_raytune.search.commands import CommandQueue
from guild_raytune.search.trial_state import TrialData
from guild_raytune.store.recorder import Recorder
from guild_raytune.store.search import SearchRecord


def is_asked_for() -> bool:
    return any(map(os.environ.get, ("PRINT_TRIALS", "PRINT_TRIALS_CMD", "SAVE_TRIALS")))


def show(plan: Plan, search: Run) -> int:
    trials = [flags for _, _, flags in _trials(plan)]
    if path := os.environ.get("SAVE_TRIALS"):
        batch_files.write(Path(path), trials, encode_flag)
    elif os.environ.get("PRINT_TRIALS"):
        print_trials(trials)
    else:
        invocation = Invocation(Operation(search.proto))
        for flags in trials:
            print(shlex.join(invocation.command(flags, search.proto)[0]))
    return 0


def stage(plan: Plan, search: SearchRecord, command: TrialCommand) -> int:
    """Guild runs staged trials by itself, so no scheduler sees them."""
    earlier = {(trial.data.position, trial.data.member) for trial in search.trials}
    recorder = Recorder(plan, search, command, CommandQueue())
    for position, member, flags in _trials(plan):
        if (position, member) not in earlier:
            trial = TrialData(
                Run.new().id, position, flags, plan.objective, member, state=State.STAGED
            )
            recorder.create(trial).run.mark_staged()
            print(f"Staged {trial.short_id}  {formatting.flags(flags, plan.searched)}")
    print("Start one with 'guild run --start ID', or all with 'guild run queue run-once=yes'")
    return 0


def _trials(plan: Plan) -> Iterator[tuple[int, int, Flags]]:
    if plan.searcher.adapts:
        raise UsageError(
            f"{plan.options.searcher} chooses each trial from the results before it, so its "
            "trials are not known ahead. Use searcher=random to list or stage them."
        )
    for position, flags in grid_and_random.points(plan, {}):
        for member, own in enumerate(plan.members):
            yield position, member, flags | own
