"""The operations that act on another search. They run within `guild run`, and leave no run."""

from guild_raytune.compat.guild.operation import Operation
from guild_raytune.compat.guild.runs import Run
from guild_raytune.core.errors import UsageError
from guild_raytune.core.text import did_you_mean
from guild_raytune.core.values import Flags
from guild_raytune.flags import command_line
from guild_raytune.flags.invocation import Invocation
from guild_raytune.flags.passing import COMMAND_FLAG, GLOBALS
from guild_raytune.launch import definitions, export
from guild_raytune.plan import additions, confirmation
from guild_raytune.plan.plan import Plan
from guild_raytune.reporting import formatting
from guild_raytune.reporting.console import status
from guild_raytune.store import inbox
from guild_raytune.store.search import SearchRecord, confirmed_id, find_run

_CHECKED_POINTS = 20  # of a new space, which the script must be able to take


def carry_out(name: str, given: Flags) -> Plan | None:
    """Returns the plan of a search that is to follow."""
    flags = dict(given)
    prefix = None if (search := flags.pop("search", None)) is None else str(search)
    match name:
        case "confirm":
            return _confirm(prefix, flags)
        case "add":
            _add(prefix, flags)
        case "set":
            _set(prefix, flags)
        case "export":
            export.carry_out(prefix, flags)
        case "status":
            if unknown := next((flag for flag in flags if flag != "json"), None):
                hint = did_you_mean(unknown, ["search", "json"])
                raise UsageError(f"raytune:status takes search and json, but not {unknown}.{hint}")
            status.show(SearchRecord.find(prefix), as_json=bool(flags.get("json")))
    return None


def _add(prefix: str | None, given: Flags) -> None:
    search, plan = _open(prefix)
    known = sorted({*plan.flags, *search.data.space})
    flags = additions.configuration(plan, given, known)
    _check_command(search.run, flags | plan.members[0], known)
    inbox.put(search.run, "add", flags)
    _say(search.run, f"will run {formatting.flags(flags, plan.varied(flags))} next")
    if plan.searcher.adapts and plan.space.point_of(flags) is None:
        print("The searcher may not learn from it: a searched flag has no value within its range.")


def _set(prefix: str | None, given: Flags) -> None:
    search, plan = _open(prefix)
    values, old = additions.settings(plan, given), plan
    plan = plan.after_set(values)
    for name in set(plan.flags) - set(old.flags):
        _check_flag(search, old, name)
    for position in range(_CHECKED_POINTS if plan.flags is not old.flags else 0):
        flags = plan.space.flags_at(plan.space.sample(plan.seed, position))
        _check_command(search.run, flags | plan.members[0], list(plan.flags))
    inbox.put(search.run, "set", values)
    _say(search.run, f"will go on with {formatting.flags(values, values)}")


def _open(prefix: str | None) -> tuple[SearchRecord, Plan]:
    search = SearchRecord.find(find_run(prefix, lambda run: run.status == "running").id)
    if not (plan := search.plan):
        raise UsageError(
            f"another tuner chose the trials of search {search.run.short_id}, so it cannot be "
            "steered. Name another with search=ID."
        )
    for request in inbox.read(search.run, search.data.commands_taken):
        if request.kind == "set":
            plan = plan.after_set(request.values)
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


def _confirm(prefix: str | None, given: Flags) -> Plan:
    """Chooses what to run again. The search itself is like any other."""
    search = SearchRecord.find(find_run(prefix, lambda run: not confirmed_id(run)).id)
    which = f"search {search.run.short_id}"
    if type(top := given.pop("top", definitions.CONFIRM_TOP)) is not int or top < 1:
        raise UsageError(f"top must be a whole number from 1, but is '{top}'")
    if not (first := search.plan):
        raise UsageError(f"the trials of {which} were another tuner's, and cannot run again")
    name, values = next(iter(given.items()), ("", []))
    is_varied = isinstance(values, list) and 2 <= len(values) == len(set(map(repr, values)))
    if len(given) != 1 or not is_varied:
        raise UsageError(
            "give one flag a list of two or more different values, as seed='range[1:5]'"
        )
    _check_flag(search, first, name)
    leaders: list[Flags] = []
    for trial in (each.trials[0].data for each in search.scores() if each.is_feasible):
        flags = {n: v for n, v in trial.flags.items() if n not in (name, *first.averaged)}
        if len(leaders) < top and flags not in leaders:
            leaders.append(flags)
            if trial.changes:
                raise UsageError(
                    f"pbt changed the flags of {trial.short_id} while it ran, so no one set of "
                    "flags repeats it. Run the search again with another --random-seed."
                )
    if not leaders:
        raise UsageError(f"{which} has no winner to confirm. Name another with search=ID.")
    return confirmation.plan(first, search.run.id, leaders, name, values)


def _check_flag(search: SearchRecord, plan: Plan, name: str) -> None:
    """Where Guild passes the flags, it knows them all, and a script may ignore any other."""
    operation, known = Operation(search.run.proto), [*plan.flags, *search.data.space]
    known += operation.passing.get("in_source", ())
    style = operation.passing.get("style")
    is_open = style not in (None, GLOBALS) or definitions.TRAIN in operation.template
    if name not in known and not is_open:
        raise UsageError(
            f"the search has no flag '{name}'.{did_you_mean(name, known)} Its flags are: "
            f"{', '.join(sorted(set(known)))}."
        )
