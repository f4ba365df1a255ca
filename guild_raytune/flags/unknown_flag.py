"""Tells from a failed attempt's output whether the script refused the name of one of its flags."""

import re
from collections.abc import Collection

from guild_raytune.flags import parsers
from guild_raytune.flags.parsers.base import FlagParser

_DECORATION = re.compile(r"\x1b\[[\d;]*m|[\u2500-\u257f]")  # colours and boxes
_LINES = 4  # of the message, from the one that holds the complaint


def refusal(output: str, flags: Collection[str]) -> str | None:
    """The script's own message, if so."""
    plain = "\n".join(filter(None, map(str.strip, _DECORATION.sub("", output).splitlines())))
    complaint = "|".join(f"(?:{each.unknown_flag})" for each in (FlagParser(), *parsers.ALL))
    for found in re.finditer(complaint, plain, re.IGNORECASE):
        lines = plain[plain.rfind("\n", 0, found.start()) + 1 :].splitlines()[:_LINES]
        for name in flags:
            spelt = re.sub(r"\\-|_", "[-_]", re.escape(name.lstrip("+")))
            if re.search(rf"(?:--(?:no-)?|['\"]|: ){spelt}(?![\w.-]*\w)", "\n".join(lines[:2])):
                said = "".join(f"\n    | {line}" for line in lines)
                return f"the script does not know the flag '{name}'. Correct it or drop it.{said}"
    return None
