"""`raytune:confirm`: chooses what to run again. The search itself is like any other."""

from guild_raytune.compat.guild.operation import Operation
from guild_raytune.core.errors import UsageError
from guild_raytune.core.text import did_you_mean
from guild_raytune.core.values import Flags
from guild_raytune.launch import definitions
from guild_raytune.plan import confirmation
from guild_raytune.plan.plan import Plan
from guild_raytune.store.search import SearchRecord, confirmed_id, find_run


def make_plan(prefix: str | None, given: Flags) -> Plan:
    search = SearchRecord.find(find_run(prefix, lambda run: not confirmed_id(run)).id)
    given, which = dict(given), f"search {search.run.short_id}"
    if type(top := given.pop("top", definitions.CONFIRM_TOP)) is not int or top < 1:
        raise UsageError(f"top must be a whole number from 1, but is '{top}'")
    if not (first := search.plan):
        raise UsageError(f"the trials of {which} were Tune's own, and cannot run again")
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
    is_open = operation.passing.get("style") or definitions.TRAIN in operation.template
    if name not in known and not is_open:
        raise UsageError(
            f"the operation has no flag '{name}'.{did_you_mean(name, known)} Its flags are: "
            f"{', '.join(sorted(set(known)))}."
        )
