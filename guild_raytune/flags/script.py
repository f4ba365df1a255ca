"""Finds the script that a command runs, and the flags that its source declares."""

import functools
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from guild_raytune.client.entry import Entry
from guild_raytune.compat.guild.definition import Definition
from guild_raytune.core.source import Project
from guild_raytune.flags import parsers
from guild_raytune.flags.parsers import base
from guild_raytune.flags.parsers.base import FlagParser
from guild_raytune.flags.passing import Passing


class Script:
    """What a command runs, and the library that parses its command line."""

    def __init__(self, definition: Definition, command: list[str]) -> None:
        self.command, self.main = command, _main_file(definition, command)
        root = definition.project_dir
        self.modules = list(Project(root).modules([self.main])) if self.main else []
        used = ((p, module) for module in self.modules for p in parsers.ALL if p.is_used_by(module))
        self.parser, self.module = next(used, (FlagParser(), None))
        self.declared: dict[str, dict[str, Any]] = {}
        if not self.module:
            return
        for module in self.modules:
            for name, declared in self.parser.declarations(module):
                known = self.declared.setdefault(base.key(name), asdict(declared))
                if known["kind"] != declared.kind and not known["option"]:
                    known["kind"] = None  # two things of that name

    def declares(self, name: str) -> bool:
        return base.key(name) in self.declared


def _main_file(definition: Definition, command: list[str]) -> Path | None:
    """The script that the command runs. A launcher such as torchrun has it as an argument."""
    root = definition.project_dir
    modules = (Entry(command[i + 1], None, ()) for i, arg in enumerate(command[:-1]) if arg == "-m")
    scripts = (Entry(None, arg, ()) for arg in command if arg.endswith(".py"))
    entries = filter(None, [Entry.parse(command), *modules, *scripts])
    return next(filter(None, (entry.source(root) for entry in entries)), None)


def boolean_test(definition: Definition) -> Callable[[str], bool]:
    """Tells by a flag's name whether guild.yml or the script declares it as a boolean."""
    passing = Passing(declared=Script(definition, definition.command).declared)

    @functools.cache
    def is_boolean(name: str) -> bool:
        if name in definition.types:
            return definition.types[name] == "boolean"
        declared = passing.declaration(name)
        is_switch = declared.on is not None or declared.off is not None
        return is_switch or declared.kind in ("bool", "word")  # the latter is one of tyro's

    return is_boolean


def takes_any_flag(definition: Definition) -> bool:
    """Whether it is a script whose flags Guild cannot import."""
    if definition.is_from_guildfile:
        return False
    script = Script(definition, definition.command)
    return bool(script.module and not script.parser.is_imported_by_guild)
