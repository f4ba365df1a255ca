"""`--print-trials`, `--save-trials`, `--print-cmd` and `--stage-trials`, which start no trial."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from guild_raytune.errors import UsageError
from guild_raytune.events import Flags, State
from guild_raytune.guildapi.operation import Operation, encode_flag, print_trials
from guild_raytune.guildapi.runs import Run
from guild_raytune.operations import batch_files
from guild_raytune.present import words
from guild_raytune.record.search import SearchRecord
from guild_raytune.search.commands import Commands
from guild_raytune.search.plan import Plan


def is_asked_for() -> bool:
    return any(map(os.environ.get, ("PRINT_TRIALS", "PRINT_TRIALS_CMD", "SAVE_TRIALS")))


def show(plan: Plan, search: Run) -> int:
    trials = [flags for _, _, flags in _trials(plan)]
    if path := os.environ.get("SAVE_TRIALS"):
        batch_files.write(Path(path), trials, encode_flag)
    elif os.environ.get("PRINT_TRIALS"):
        print_trials(trials)
    else:
        operation = Operation(search.proto)
        for flags in trials:
            print(shlex.join(operation.command(flags, search.proto)[0]))
    return 0


def stage(plan: Plan, search: SearchRecord, commands: Commands) -> int:
    """Guild runs staged trials by itself, so no scheduler sees them."""
    earlier = {(trial.data.position, trial.data.member) for trial in search.trials}
    for position, member, flags in _trials(plan):
        if (position, member) not in earlier:
            trial = commands.create(position, member, flags)
            trial.data.state = State.STAGED.value
            trial.save()
            trial.run.mark_staged()
            print(f"Staged {trial.run.short_id}  {words.flags(flags, plan.searched)}")
    print("Start one with 'guild run --start ID', or all with 'guild run queue run-once=yes'")
    return 0


def _trials(plan: Plan) -> Iterator[tuple[int, int, Flags]]:
    if plan.options.searcher != "random":
        raise UsageError(
            f"{plan.options.searcher} chooses each trial from the results before it, so its "
            "trials are not known ahead. Use searcher=random to list or stage them."
        )
    for position, flags in plan.points():
        for member, own in enumerate(plan.members):
            yield position, member, flags | own
