"""Reads an operation's `raytune:` block in guild.yml, and the search spaces among its flags."""

import re
from typing import Any, NamedTuple

from guild_raytune.compat.guild.definition import Definition
from guild_raytune.compat.guild.operation import decode_flag
from guild_raytune.core import input_limits
from guild_raytune.core.errors import UsageError, refusing
from guild_raytune.core.values import Flags
from guild_raytune.plan.options import option_name

_UNQUOTED_RANGE = r"^\s*(?:{}|default):\s*(\[-?[\d.]+(?::[\d.]+)+\])"


class Block(NamedTuple):
    objective: str | None
    max_trials: int | None
    options: dict[str, Any]


def read_block(block: Any) -> Block:
    if block in (None, False):
        return Block(None, None, {})
    if not isinstance(block, dict):
        raise UsageError(f"raytune: must hold options, as in {{scheduler: asha}}, but is '{block}'")
    given = {str(name).replace("_", "-"): value for name, value in block.items()}
    extra = ("minimize", "maximize", "max-trials")
    low, high, count = (given.pop(name, None) for name in extra)
    if low and high:
        raise UsageError("the raytune: block has both minimize and maximize. Keep one.")
    if count is not None and type(count) is not int:
        raise UsageError(f"max-trials must be a whole number, but is '{count}'")
    options = {option_name(name, extra): value for name, value in given.items()}
    if high:
        return Block(f"-{high}", count, options)
    return Block(str(low) if low else None, count, options)


def refuse_unquoted_ranges(definition: Definition, given: Flags) -> None:
    """YAML reads `[1:10]` as a list that holds the number 70."""
    for name, value in definition.defaults.items():
        if name not in given and isinstance(value, list) and len(value) == 1:
            pattern = _UNQUOTED_RANGE.format(re.escape(name))
            if found := re.search(pattern, definition.text, re.MULTILINE):
                raise UsageError(
                    f"YAML reads {found[1]} in guild.yml as the list {value}. "
                    f'Put it in quotes: {name}: "{found[1]}"'
                )


def expand_sequences(definition: Definition) -> None:
    """Guild makes a list of `range[1:3]` only on the command line."""
    for name, value in definition.defaults.items():
        is_text = definition.types.get(name) in ("string", "path", "existing-path")
        if isinstance(value, str) and input_limits.SEQUENCE.fullmatch(value) and not is_text:
            with refusing(f"flag {name}"):
                definition.set_default(name, decode_flag(value))
