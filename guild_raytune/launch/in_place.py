"""The operations that act on another search. They run within `guild run`, and leave no run."""

from guild_raytune.core.errors import UsageError
from guild_raytune.core.text import did_you_mean
from guild_raytune.core.values import Flags
from guild_raytune.plan.plan import Plan


def carry_out(name: str, given: Flags) -> Plan | None:
    """Returns the plan of a search that is to follow."""
    from guild_raytune.launch import confirm, requests
    from guild_raytune.reporting.console import status
    from guild_raytune.store.search import SearchRecord

    flags = dict(given)
    prefix = None if (search := flags.pop("search", None)) is None else str(search)
    match name:
        case "confirm":
            return confirm.make_plan(prefix, flags)
        case "add":
            requests.add(prefix, flags)
        case "set":
            requests.change(prefix, flags)
        case "status":
            if unknown := next((flag for flag in flags if flag != "json"), None):
                hint = did_you_mean(unknown, ["search", "json"])
                raise UsageError(f"raytune:status takes search and json, but not {unknown}.{hint}")
            status.show(SearchRecord.find(prefix), as_json=bool(flags.get("json")))
    return None
