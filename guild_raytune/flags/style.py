"""Detects the style in which a script takes its flags, where Guild's own would lose some."""

import re
from typing import Any

from guild_raytune.compat.guild.definition import Definition
from guild_raytune.core.values import Flags
from guild_raytune.flags.passing import Passing
from guild_raytune.flags.script import Script


def detect(definition: Definition, script: Script, flags: Flags, passing: Passing) -> str | None:
    """None leaves the flags to Guild."""
    if passing.is_command or _guild_loses_flags(definition, script, flags, passing):
        return script.parser.style
    return None


def missed_by_guild(definition: Definition, script: Script, flags: Flags) -> set[str]:
    """The given flags that only the script knows, such as those of a subcommand."""
    unknown = set(flags) - set(definition.names)
    is_imported = script.parser.is_imported_by_guild and definition.dest.startswith("args")
    return unknown if is_imported and all(map(script.declares, unknown)) else set()


def values(value: Any) -> list[Any]:
    """What a flag's trials may get."""
    return value if isinstance(value, list) else [value]


def _guild_loses_flags(
    definition: Definition, script: Script, flags: Flags, passing: Passing
) -> bool:
    if not (script.module and definition.has_flag_arguments):
        return False
    if definition.dest == "globals":
        return _globals_miss_the_parser(definition, script, flags)
    if not definition.dest.startswith("args"):
        return False
    if not script.parser.is_imported_by_guild or missed_by_guild(definition, script, flags):
        return True
    attributes = definition.flag_attributes
    plain = (passing.declaration(n) for n in definition.names if not attributes.has_own_form(n))
    if any(len(each.on or ()) == len(each.off or ()) == 1 for each in plain):
        return True  # Guild can write only one of a switch's two names
    if any(passing.declaration(name).lists == "repeated" for name in flags):
        return True
    return any(_may_look_like_an_option(v) for flag in flags.values() for v in values(flag))


def _globals_miss_the_parser(definition: Definition, script: Script, flags: Flags) -> bool:
    """Guild sets global variables in a script where it has found no parser."""
    names, assigned = set(flags), definition.globals_of(script.modules[0].path)
    if definition.is_from_guildfile:
        names.update(definition.names)
        uses_variables = any(b"FLAG_" in module.text for module in script.modules)
        if definition.names_dest or names & assigned or uses_variables:
            return False
    elif names <= assigned:
        return False
    return not script.parser.is_imported_by_guild or any(map(script.declares, names))


def _may_look_like_an_option(value: Any) -> bool:
    """argparse takes `-1e-05` for an option, and a range or a normal may draw such a number."""
    return bool(re.match(r"-(?![\d.]+$)|\w*\[-|normal\[", str(value)))
