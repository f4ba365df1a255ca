"""Finds a script's flags and their defaults, without running it.

A wrong default is worse than an unknown one, since a search's first trial is the script as it is.
"""

import os

from guild_raytune.compat.guild.definition import Definition
from guild_raytune.core.values import Flags
from guild_raytune.flags.defaults.default import Default
from guild_raytune.flags.defaults.finder import Finder

__all__ = ["Default", "config_file", "does_config_win", "find"]


def find(definition: Definition, given: Flags, pass_as: str | None) -> dict[str, Default]:
    """By the names that work on the command line."""
    return Finder(definition, given).defaults(pass_as)


def config_file(definition: Definition, given: Flags) -> str | None:
    """The one file of the project from which the script reads its settings."""
    names = Finder(definition, given).nearest_config_files()
    # A trial reads its own copy only by a relative path.
    if len(names) != 1 or os.path.isabs(names[0]) or names[0].startswith(".."):
        return None
    return names[0]


def does_config_win(definition: Definition, given: Flags) -> bool:
    """Over the defaults of the script's options."""
    finder = Finder(definition, given)
    return finder.replaces_options and bool(finder.config_files())
