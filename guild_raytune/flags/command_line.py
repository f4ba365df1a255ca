"""Reads the `cmd` of `raytune:command`. It is split as a shell would, but no shell runs it."""

import re
import shlex
from collections.abc import Callable, Collection

from guild_raytune.core.errors import UsageError
from guild_raytune.core.text import did_you_mean

_PLACEHOLDER = re.compile(r"\{(\{[A-Za-z_][\w.-]*\})\}|(?<!\$)\{([A-Za-z_][\w.-]*)\}")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_SHELL_SYNTAX = re.compile(r"[|&;<>`]+|\$[\w{(]+|^\s*\w+=")


def split(cmd: object) -> list[str]:
    try:
        words = shlex.split(cmd) if isinstance(cmd, str) else []
    except ValueError as problem:
        raise UsageError(f"cmd cannot be split into words: {str(problem).lower()}.") from None
    if not words:
        raise UsageError("cmd must hold a command, as in cmd='python train.py --epochs 9'")
    if found := _SHELL_SYNTAX.search(_QUOTED.sub("\0", str(cmd))):
        raise UsageError(
            f"cmd holds '{found[0].strip()}', which needs a shell, and no shell runs it. Put the "
            "command in a script and use cmd='bash run.sh', or put that part in quotes."
        )
    return words


def placed(cmd: object, flags: Collection[str]) -> set[str]:
    """The flags that have a placeholder."""
    names = {found[2] for word in split(cmd) for found in _PLACEHOLDER.finditer(word) if found[2]}
    if unknown := sorted(names - set(flags)):
        name = unknown[0]
        raise UsageError(
            f"cmd holds {{{name}}}, but there is no such flag.{did_you_mean(name, flags)} Give it "
            f"a value, or write {{{{{name}}}}} for those very characters."
        )
    return names


def escaped(word: str) -> str:
    """So that `fill` gives that very word."""
    return re.sub(r"(?<!\$)\{[A-Za-z_][\w.-]*\}", r"{\g<0>}", word)


def fill(cmd: object, text_of: Callable[[str], str]) -> list[str]:
    """A value stays within its word, whatever it holds."""
    return [_PLACEHOLDER.sub(lambda at: at[1] or text_of(at[2]), word) for word in split(cmd)]
