"""Refuses a searched flag that is set where the script never looks, so that noise would win.

Such a flag is a variable or a key of `wandb.config` whose name stands nowhere in the source.
"""

import re
from collections.abc import Iterator
from typing import Any

from guild_raytune.compat.guild.definition import Definition
from guild_raytune.core.errors import UsageError
from guild_raytune.core.text import did_you_mean, some
from guild_raytune.core.values import Flags
from guild_raytune.flags.passing import GLOBALS, SWEEP, Passing
from guild_raytune.flags.source_flags import SourceFlags
from guild_raytune.plan.notation import parse_dimension

_REPEATS = re.compile(
    r"(?i)seed|repeat|repetition|replica|dummy|(?<![a-z])(run|rep|trial)(?![a-z])"
)
_READS_ANY = re.compile(rb"\b(globals|locals|vars|exec|eval)\(|\bargv\b|FLAG_|__main__\.")


def check(definition: Definition, passing: Passing, flags: Flags) -> Iterator[str]:
    """Gives a warning where a library may read the flag."""
    source = SourceFlags(definition, flags)
    script, wandb = source.script, source.wandb
    if script.module or source.reader or not (script.modules or wandb.is_read):
        return
    texts = b"\n".join(module.text for module in script.modules)
    in_wandb = passing.agent.keys if passing.style == SWEEP else passing.agent.alone
    as_variables = definition.sets_globals and passing.style in (None, GLOBALS)
    as_variables &= not definition.is_from_guildfile  # which may rename a flag, or use it itself
    for name in (name for name, value in flags.items() if _is_compared(name, value)):
        if name in in_wandb and wandb.is_read:
            if wandb.may_read(name) or wandb.may_read(passing.agent.keys[name][-1]):
                continue
            problem = f"{name} is set in wandb.config, but the script never names it."
            if not (wandb.is_handed_over or _READS_ANY.search(texts)):
                raise UsageError(f"{problem}{did_you_mean(name, wandb.keys)} Correct or drop it.")
            yield f"Warning: {problem} Check its spelling, unless a library reads it."
        elif as_variables and not _READS_ANY.search(texts) and _is_unused(name, source):
            own = sorted(definition.globals_of(script.modules[0].path))
            raise UsageError(
                f"{name} is set as a variable, but the script never reads one of that name. Search "
                f"one of its own: {some(own, 10) or 'it has none'}."
            )


def _is_compared(name: str, value: Any) -> bool:
    """A flag that only counts repeated runs needs no reader."""
    listed = value if isinstance(value, list) else [None]
    is_count = any(listed == list(range(first, first + len(listed))) for first in (0, 1))
    return bool(parse_dimension(name, value)) and not (is_count or _REPEATS.search(name))


def _is_unused(name: str, source: SourceFlags) -> bool:
    if not name.isidentifier():
        return False
    nodes = (node for module in source.script.modules for node in module.nodes)
    fields = (getattr(node, field, None) for node in nodes for field in ("id", "attr", "name"))
    return name not in fields
