"""Finds the script that a command runs, and the flags that its source declares."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from guild_raytune.client.entry import OP_MAIN, Entry
from guild_raytune.compat.guild.definition import Definition
from guild_raytune.core.source import Module, Project
from guild_raytune.core.values import Flags, as_list
from guild_raytune.flags import command_line, parsers
from guild_raytune.flags.parsers import base
from guild_raytune.flags.parsers.base import FlagParser
from guild_raytune.flags.passing import COMMAND_FLAG, Passing


class Script:
    """What a command runs, and the library that parses its command line."""

    def __init__(self, definition: Definition, command: list[str]) -> None:
        self._definition, self.command = definition, command
        main, self.arguments = _main_file(definition.project_dir, command)
        self.modules = list(Project(definition.project_dir).modules([main])) if main else []
        self.module: Module | None  # the one that uses the parser
        used = ((p, module) for module in self.modules for p in parsers.ALL if p.is_used_by(module))
        self.parser, self.module = next(used, (FlagParser(), None))
        self.is_imported = self.parser.is_imported_by_guild and definition.dest.startswith("args")
        self.declared: dict[str, dict[str, Any]] = {}
        if not self.module:
            return
        for module in self.modules:
            for name, declared in self.parser.declarations(module):
                known = self.declared.setdefault(base.key(name), asdict(declared))
                if known["kind"] != declared.kind and not known["option"]:
                    known["kind"] = None  # two things of that name

    @classmethod
    def of(cls, definition: Definition, flags: Flags) -> "Script":
        """For `raytune:command`, the one that the first value of `cmd` runs."""
        if not definition.is_command:
            return cls(definition, definition.command)
        cmd = next(iter(as_list(flags.get(COMMAND_FLAG))), None)
        return cls(definition, command_line.split(cmd))

    @property
    def reads_flag_variables(self) -> bool:
        """Guild sets FLAG_LR for the flag `lr`."""
        return any(b"FLAG_" in module.text for module in self.modules)

    @property
    def skips_unknown_options(self) -> bool:
        return any(b"parse_known_args" in module.text for module in self.modules)

    def declares(self, name: str) -> bool:
        return base.key(name) in self.declared

    def is_boolean(self, name: str) -> bool:
        """Whether guild.yml or the script declares that flag as one."""
        if kind := self._definition.types.get(name):
            return kind == "boolean"
        declared = Passing(declared=self.declared).declaration(name)
        return declared.is_switch or declared.kind in (
            "bool",
            "word",
        )  # tyro has the latter

    @property
    def takes_any_flag(self) -> bool:
        """Whether it has no guild.yml, and Guild cannot import its flags."""
        if self._definition.is_from_guildfile:
            return False
        return bool(self.module and not self.parser.is_imported_by_guild)


def _main_file(root: Path, command: list[str]) -> tuple[Path | None, list[str]]:
    """The script that the command runs, and its arguments. A launcher such as torchrun has the
    script among its own arguments."""
    words = [(word, tuple(command[i + 1 :])) for i, word in enumerate(command)]
    modules = (Entry(rest[0], None, rest[1:]) for word, rest in words if word == "-m" and rest)
    scripts = (Entry(None, word, rest) for word, rest in words if word.endswith(".py"))
    for entry in filter(None, [Entry.parse(command), *modules, *scripts]):
        if path := entry.source(root):
            return path, list(entry.args[1:] if entry.module == OP_MAIN else entry.args)
    return None, command[1:]
