"""`raytune:add` and `raytune:set`, which leave a request in a search's folder."""

from guild_raytune.compat.guild.operation import Operation
from guild_raytune.compat.guild.runs import Run
from guild_raytune.core.errors import UsageError
from guild_raytune.core.values import Flags
from guild_raytune.flags import command_line
from guild_raytune.flags.invocation import Invocation
from guild_raytune.flags.passing import COMMAND_FLAG
from guild_raytune.plan import additions
from guild_raytune.plan.plan import Plan
from guild_raytune.reporting import formatting
from guild_raytune.store import inbox
from guild_raytune.store.search import SearchRecord, find_run


def add(prefix: str | None, given: Flags) -> None:
    search, plan = _open(prefix)
    known = sorted({*plan.flags, *search.data.space})
    flags = additions.configuration(plan, given, known)
    _check_command(search.run, flags | plan.members[0], known)
    inbox.put(search.run, "add", flags)
    _say(search.run, f"will run {formatting.flags(flags, plan.varied(flags))} next")
    if plan.searcher.adapts and plan.space.point_of(flags) is None:
        print("The searcher cannot learn from it: a searched flag has no value within its range.")


def change(prefix: str | None, given: Flags) -> None:
    search, plan = _open(prefix)
    values = additions.settings(plan, given)
    inbox.put(search.run, "set", values)
    _say(search.run, f"will go on with {formatting.flags(values, values)}")


def _open(prefix: str | None) -> tuple[SearchRecord, Plan]:
    search = SearchRecord.find(find_run(prefix, lambda run: run.status == "running").id)
    if not (plan := search.plan):
        raise UsageError(
            f"Tune itself chose the trials of search {search.run.short_id}, so it cannot be "
            "steered. Name another with search=ID."
        )
    for request in inbox.read(search.run, search.data.commands_taken):
        if request.kind == "set":
            plan = plan.changed(request.values)
    return search, plan


def _check_command(search: Run, flags: Flags, known: list[str]) -> None:
    invocation = Invocation(Operation(search.proto))
    if invocation.passing.is_command:
        placed = command_line.placed(flags[COMMAND_FLAG], known)
        if name := min(placed - set(flags), default=None):
            raise UsageError(f"the command has a place for {name}, which has no default. Give it.")
    invocation.command(flags, search.proto)


def _say(search: Run, text: str) -> None:
    print(f"Search {search.short_id} {text}")
    if search.status != "running":
        print(f"It is not running, so this waits for: guild run --restart {search.short_id}")
