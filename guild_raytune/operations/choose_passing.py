"""Decides how an operation's flags reach its script, before Guild checks them.

Guild's own way stays wherever it brings every flag. So an operation that works keeps its command.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from guild_raytune import integrations
from guild_raytune.compat.guild.definition import Definition
from guild_raytune.core import flag_parser
from guild_raytune.core.errors import UsageError
from guild_raytune.core.events import Flags
from guild_raytune.core.files import LARGE
from guild_raytune.core.flag_parser import FlagParser
from guild_raytune.core.source import Module, Project
from guild_raytune.runner.entry import Entry
from guild_raytune.runner.flags import command_line, invocation
from guild_raytune.runner.flags.config_file import ConfigFile
from guild_raytune.runner.flags.passing import COMMAND_FLAG, GLOBALS, Passing

CONFIG_FOLDER = "raytune-config"  # in a run, for a config folder from outside the project


class Script:
    """What a command runs, and the library that parses its command line."""

    def __init__(self, definition: Definition, command: list[str]) -> None:
        self.command, self.main = command, _main_file(definition, command)
        root = definition.project_dir
        self.modules = list(Project(root).modules([self.main])) if self.main else []
        self.parser, self.module = next(self._parsers(), (FlagParser(), None))
        self.declared: dict[str, dict[str, Any]] = {}
        for module in self.modules if self.module else ():
            for name, declared in self.parser.declarations(module):
                known = self.declared.setdefault(flag_parser.key(name), asdict(declared))
                if known["kind"] != declared.kind and not known["option"]:
                    known["kind"] = None  # two things of that name

    def _parsers(self) -> Iterator[tuple[FlagParser, Module | None]]:
        parsers = sorted(integrations.flag_parsers().values(), key=lambda p: -p.priority)
        return ((p, module) for module in self.modules for p in parsers if p.is_used_by(module))

    def declares(self, name: str) -> bool:
        return flag_parser.key(name) in self.declared


def _main_file(definition: Definition, command: list[str]) -> Path | None:
    """A launcher such as torchrun names it among its arguments."""
    root = definition.project_dir
    modules = (Entry(command[i + 1], None, ()) for i, arg in enumerate(command[:-1]) if arg == "-m")
    scripts = (Entry(None, arg, ()) for arg in command if arg.endswith(".py"))
    entries = filter(None, [Entry.parse(command), *modules, *scripts])
    return next(filter(None, (entry.source(root) for entry in entries)), None)


def takes_any_flag(definition: Definition) -> bool:
    """Whether it is a script whose flags Guild cannot import."""
    script = None if definition.is_from_guildfile else Script(definition, definition.command)
    return bool(script and script.module and not script.parser.is_imported_by_guild)


def choose(
    definition: Definition, given: Flags, earlier: Flags, stored: Passing, pass_as: str | None
) -> Passing:
    """Also changes the definition, and the `given` values, to suit.

    `earlier` holds the flags of the run that is repeated, and those of a batch file.
    """
    definition.mend_click_defaults()
    flags = earlier | given
    command = definition.command
    if stored.is_command:
        cmd = (definition.defaults | flags).get(COMMAND_FLAG)
        command = command_line.split(cmd[0] if isinstance(cmd, list) and cmd else cmd)
    script = Script(definition, command)
    nulls = {name for name, value in flags.items() if None in values(value)}
    nulls -= set(stored.optional if stored.style else earlier) - set(given)
    defaults = definition.defaults if definition.is_from_guildfile or not pass_as else {}
    passing = replace(
        stored,
        library=script.parser.name if script.module else None,
        declared=script.declared,
        optional=sorted(n for n, value in defaults.items() if value is None and n not in nulls),
    )
    if style := pass_as or stored.style or _detect_style(definition, script, flags, passing):
        passing = replace(passing, style=style)
        if style != GLOBALS and not _keeps_imported_flags(definition, script, pass_as):
            if not (definition.is_from_guildfile or passing.is_command):
                definition.undeclare(definition.defaults)
            definition.declare(flags)
    elif nulls and definition.sets_globals:
        passing = replace(passing, style=GLOBALS)
    else:
        _refuse_dropped_nulls(definition, passing, nulls)
    _refuse_fixed_switches(passing, given)
    _mend_definition(definition, passing)
    for name, value in given.items():
        given[name] = _adapt_value(definition, passing, name, value)
    if passing.style in (None, GLOBALS):
        return passing
    return _with_files(definition, script, passing)


def values(value: Any) -> list[Any]:
    """What a flag's trials may get."""
    return value if isinstance(value, list) else [value]


def _keeps_imported_flags(definition: Definition, script: Script, pass_as: str | None) -> bool:
    imported = script.parser.is_imported_by_guild and definition.dest.startswith("args")
    return imported and not pass_as and definition.is_guild_import


def _detect_style(
    definition: Definition, script: Script, flags: Flags, passing: Passing
) -> str | None:
    parser, unknown = script.parser, set(flags) - set(definition.names)
    if passing.is_command:
        return parser.style
    if not (script.module and definition.has_flag_arguments):
        return None
    if definition.dest == "globals":
        names = set(flags) | set(definition.names if definition.is_from_guildfile else ())
        assigned = definition.globals_of(script.modules[0].path)
        if definition.is_from_guildfile:
            uses_variables = any(b"FLAG_" in module.text for module in script.modules)
            is_lost = not (definition.names_dest or names & assigned or uses_variables)
        else:
            is_lost = bool(names - assigned)
        is_its_own = not parser.is_imported_by_guild or any(map(script.declares, names))
        return parser.style if is_lost and is_its_own else None
    if not definition.dest.startswith("args"):
        return None
    if not parser.is_imported_by_guild:
        return parser.style
    if unknown and all(map(script.declares, unknown)):  # as of a subcommand, or `action="append"`
        definition.declare(unknown)
        return parser.style
    declared = (passing.declaration(n) for n in definition.names if not definition.spells(n))
    if any(len(each.on or ()) == len(each.off or ()) == 1 for each in declared):
        return parser.style  # Guild can write only one of a switch's two names
    if any(passing.declaration(name).lists == "repeated" for name in flags):
        return parser.style
    may_be_negative = any(_may_look_like_an_option(v) for f in flags.values() for v in values(f))
    return parser.style if may_be_negative else None


def _may_look_like_an_option(value: Any) -> bool:
    """To argparse, `-1e-05` is one."""
    return bool(re.match(r"-(?![\d.]+$)|\w*\[-|normal\[", str(value)))


def _refuse_dropped_nulls(definition: Definition, passing: Passing, nulls: set[str]) -> None:
    """Guild leaves a null flag out, and the script then takes its own default."""
    is_passed = definition.has_flag_arguments or definition.dest.startswith("config:")
    for name in sorted(nulls) if is_passed else ():
        kind = passing.declaration(name).kind
        has_default = kind != "NoneType" if kind else definition.defaults.get(name) is not None
        if has_default:
            raise UsageError(
                f"{name}=null cannot be passed: Guild would leave it out, and the script would "
                "take its default. Drop that value, or make None the script's default."
            )


def _refuse_fixed_switches(passing: Passing, given: Flags) -> None:
    """Guild would record `no` for a switch that stays on whatever it is given."""
    for name, value in given.items() if passing.style in (None, "args") else ():
        if any(item is False for item in values(value)) and passing.declaration(name).off is None:
            invocation.arguments(replace(passing, style="args"), name, False)


def _mend_definition(definition: Definition, passing: Passing) -> None:
    """Tells Guild of the switches and lists that it has missed, or taken the wrong way round."""
    is_guilds = passing.style in (None, "args") and passing.parser.is_imported_by_guild
    for name in definition.names if is_guilds and definition.dest.startswith("args") else ():
        declared = passing.declaration(name)
        sides = {True: declared.on, False: declared.off}
        named = {side: args[0] for side, args in sides.items() if args and len(args) == 1}
        if named and not passing.is_command:
            definition.mend_switch(name, named)
        elif declared.lists == "spread" and not passing.style:
            definition.mend_list(name)


def _adapt_value(definition: Definition, passing: Passing, name: str, value: Any) -> Any:
    takes_text = passing.declaration(name).kind == "str" or definition.types.get(name) == "string"

    def adapt(item: Any) -> Any:
        if isinstance(item, bool) and takes_text:  # Guild's YAML has made one of `no`
            return "yes" if item else "no"
        return definition.join(name, item) if isinstance(item, list) else item

    return [adapt(item) for item in value] if isinstance(value, list) else adapt(value)


def _with_files(definition: Definition, script: Script, passing: Passing) -> Passing:
    """Sees to it that a run has the files which its command names."""
    root, leading = definition.project_dir.resolve(), []
    if passing.is_command:
        named = (word.partition("=")[2] or word for word in script.command)
        files = (name for name in named if os.path.isfile(root / name))
        small = (name for name in files if (root / name).stat().st_size < LARGE)
        definition.copy_too(filter(None, (_within(root, root / name) for name in small)))
    if name := passing.config_file:
        if not (inside := _within(root, root / name)):
            raise UsageError(f"the config file {name} must lie in {root}. Copy it there.")
        ConfigFile(root / name)
        definition.copy_too([inside])
        return replace(passing, style=f"config:{inside}", leading=[])
    if script.module and passing.style == script.parser.style:
        leading = script.parser.leading_arguments(script.module, script.command)
        leading += _config_folder(definition, script, script.module)
    return replace(passing, leading=leading)


def _config_folder(definition: Definition, script: Script, module: Module) -> list[str]:
    name, root = script.parser.config_folder(module), definition.project_dir.resolve()
    if not name or not (folder := (module.path.parent / name).resolve()).is_dir():
        return []
    if inside := _within(root, folder):
        definition.copy_too([f"{inside}/*.y*ml".removeprefix("./")])
        return []
    definition.require(folder, CONFIG_FOLDER)
    copy = os.path.relpath(root / CONFIG_FOLDER / folder.name, module.path.parent.resolve())
    return script.parser.config_folder_arguments(copy, script.command)


def _within(root: Path, path: Path) -> str | None:
    name = os.path.relpath(path, root)
    return None if name.split(os.sep)[0] == ".." else name
