"""Finds a script's flags and their defaults, without running it."""

from dataclasses import dataclass
from typing import Any

from guild_raytune.compat.guild.definition import Definition
from guild_raytune.core.values import Flags


@dataclass(frozen=True)
class Default:
    value: Any  # what the script trains with if the flag is not given; None if that is unknown
    help: str = ""
    kind: str | None = None  # `float`, `int`, `bool` or `str`
    is_inherited: bool = False  # a library declares it, and not the project


def find(definition: Definition, given: Flags, pass_as: str | None) -> dict[str, Default]:
    """By the names that work on the command line."""
    plain = {n: v for n, v in definition.defaults.items() if type(v) in (bool, int, float, str)}
    return {name: Default(value, kind=type(value).__name__) for name, value in plain.items()}


def config_file(definition: Definition, given: Flags) -> str | None:
    """The one file of the project from which the script reads its settings."""
    return None
