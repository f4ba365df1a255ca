"""Decides how an operation's flags reach its script, before Guild checks them.

Guild's own way stays wherever it brings every flag. So an operation that works keeps its command.
"""

import glob
import os
import re
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from guild_raytune.compat.guild.definition import Definition
from guild_raytune.core.errors import UsageError
from guild_raytune.core.files import LARGE
from guild_raytune.core.source import Module
from guild_raytune.core.values import Flags, as_list
from guild_raytune.flags import argv_reader, config_file
from guild_raytune.flags.argv_reader import ArgvReader
from guild_raytune.flags.parsers.argparse import fixed_defaults
from guild_raytune.flags.parsers.base import key
from guild_raytune.flags.passing import GLOBALS, OPTION_STYLES, SWEEP, Passing
from guild_raytune.flags.script import Script
from guild_raytune.flags.source_flags import SourceFlags, refuse_missing_jupyter
from guild_raytune.flags.wandb_agent import Agent

CONFIG_FOLDER = "raytune-config"  # in a run, for a config folder from outside the project
_JOINED = ("equals", "overrides")


def choose(
    definition: Definition, given: Flags, earlier: Flags, stored: Passing, pass_as: str | None
) -> Passing:
    """Also tells Guild's definition of the flags that it has missed or mistaken.

    `earlier` holds the flags of the run that is repeated, and `given` also those of batch files.
    """
    definition.mend_click_defaults()
    flags = earlier | given
    source = SourceFlags(definition, flags)
    script = source.script
    if definition.is_sweep:
        return _for_sweep(definition, script, flags, stored, pass_as)
    stored = _with_wandb(source, flags, earlier, stored, pass_as)
    definition.undeclare(definition.extras.optional - set(flags))
    _leave_defaults_to_script(definition, script, flags)
    nulls = {name for name, value in flags.items() if None in as_list(value)}
    nulls -= set(stored.optional if stored.style else earlier) - set(given)
    defaults = definition.defaults if definition.is_from_guildfile or not pass_as else {}
    passing = replace(
        stored,
        library=script.parser.name if script.module else None,
        declared=script.declared,
        optional=sorted(n for n, value in defaults.items() if value is None and n not in nulls),
    )
    style = pass_as or stored.style
    if pass_as in (None, "equals"):
        kept = set(earlier) - set(stored.in_source)  # which go on as they were passed
        passing = _with_source(definition, source, set(source.written) - kept, passing)
    elsewhere = {*passing.in_source, *passing.agent.alone}
    others = {name: value for name, value in flags.items() if name not in elsewhere}
    is_by_hand = source.is_read_by_hand and not (style or earlier)  # a repeated run keeps its way
    was_by_hand = not pass_as and stored.library in argv_reader.PARSERS
    if (reader := source.reader) and (is_by_hand or was_by_hand or pass_as in _JOINED):
        style = style or reader.style
        passing = _for_reader(definition, reader, passing)
    elif not style and (
        passing.is_command or _guild_loses_flags(definition, script, others, passing)
    ):
        style = script.parser.style
        definition.declare(_missed_by_guild(definition, script, others))
    if (passing.source or (passing.agent.alone and definition.has_flag_arguments)) and not style:
        style = GLOBALS if definition.notebook or definition.sets_globals else "args"
    if style:
        passing = replace(passing, style=style)
        keeps_imported_flags = script.is_imported and definition.is_guild_import and not pass_as
        keeps_imported_flags &= not passing.config_file
        if style != GLOBALS and not keeps_imported_flags:
            if not (definition.is_from_guildfile or passing.is_command):
                definition.undeclare(definition.defaults.keys() - definition.extras.optional)
            definition.declare(flags)
    elif nulls and definition.sets_globals:
        passing = replace(passing, style=GLOBALS)
    elif definition.has_flag_arguments or definition.dest.startswith("config:"):
        _refuse_dropped_nulls(definition, passing, nulls)
    if passing.style in (None, *OPTION_STYLES):
        _refuse_fixed_switches(passing, given)
        if script.is_imported:
            _mend_definition(definition, passing)
    if passing.style in (None, GLOBALS):
        return passing
    return _with_files(definition, script, passing)


def _for_sweep(
    definition: Definition, script: Script, flags: Flags, stored: Passing, pass_as: str | None
) -> Passing:
    if pass_as:
        raise UsageError("a sweep's command says how its flags are passed. Drop pass-as.")
    definition.declare(flags)
    return _with_files(definition, script, replace(stored, style=SWEEP))


def _with_wandb(
    source: SourceFlags, flags: Flags, earlier: Flags, stored: Passing, pass_as: str | None
) -> Passing:
    """The flags of a repeated run go on as they were passed."""
    (keys, alone), before = source.for_wandb(flags, pass_as), stored.agent
    new = {name: keys[name] for name in keys if name not in earlier}
    if not new or (earlier and new.keys().isdisjoint(flags)):
        return stored
    agent = Agent(new | before.keys, sorted({*before.alone, *new.keys() & alone}))
    return replace(stored, wandb=asdict(agent))


def _leave_defaults_to_script(definition: Definition, script: Script, flags: Flags) -> None:
    """Guild passes each default as text, which a `type=` of the script's own, or none, changes.
    And a default that the script works out may be another by the time that a trial runs."""
    if not (script.is_imported and script.parser.name == "argparse"):
        return
    passing, attributes = Passing(declared=script.declared), definition.flag_attributes
    fixed = fixed_defaults(script.modules)
    for name in definition.imported - set(flags) - definition.extras.optional:
        declared, default = passing.declaration(name), definition.defaults[name]
        is_switch = declared.on is not None and not declared.takes_word
        is_safe = isinstance(default, str) or declared.keeps_default or is_switch
        if not ((is_safe and key(name) in fixed) or attributes.has_own_form(name)):
            definition.set_default(name, None)


def _with_source(
    definition: Definition, source: SourceFlags, names: set[str], passing: Passing
) -> Passing:
    """A notebook's flags, and the entries of a dict, are written in the run's copy of the file."""
    if definition.notebook:
        refuse_missing_jupyter()
    elif names.isdisjoint(definition.defaults):
        return passing
    assert source.path
    if not (name := _within(definition.project_dir.resolve(), source.path.resolve())):
        raise UsageError(f"{source.path} must lie in the project. Copy it there.")
    definition.extras.included.append(glob.escape(name))  # outputs can make a notebook large
    return replace(passing, source=name, in_source=sorted(names))


def _for_reader(definition: Definition, reader: ArgvReader, passing: Passing) -> Passing:
    if name := _within(definition.project_dir.resolve(), reader.path.resolve()):
        definition.extras.included.append(name)
    definition.keep_lists_whole()
    declared = {key(name): asdict(each) for name, each in reader.declarations()}
    return replace(passing, library=reader.parser.name, declared=declared)


def _missed_by_guild(definition: Definition, script: Script, flags: Flags) -> set[str]:
    """The given flags that only the script knows, such as those of a subcommand."""
    unknown = set(flags) - set(definition.defaults)
    return unknown if script.is_imported and all(map(script.declares, unknown)) else set()


def _guild_loses_flags(
    definition: Definition, script: Script, flags: Flags, passing: Passing
) -> bool:
    if not (script.module and definition.has_flag_arguments):
        return False
    if definition.dest == "globals":
        return _globals_miss_the_parser(definition, script, flags)
    if not definition.dest.startswith("args"):
        return False
    if not script.parser.is_imported_by_guild or _missed_by_guild(definition, script, flags):
        return True
    attributes = definition.flag_attributes
    plain = (passing.declaration(n) for n in definition.defaults if not attributes.has_own_form(n))
    if any(len(each.on or ()) == len(each.off or ()) == 1 for each in plain):
        return True  # Guild can write only one of a switch's two names
    if any(passing.declaration(name).takes_word for name in flags):
        return True  # Guild would write a boolean as 1 or as nothing
    if any(passing.declaration(name).lists == "repeated" for name in flags):
        return True
    return any(_may_look_like_an_option(v) for flag in flags.values() for v in as_list(flag))


def _globals_miss_the_parser(definition: Definition, script: Script, flags: Flags) -> bool:
    """Guild sets global variables in a script where it has found no parser."""
    names, assigned = set(flags), definition.globals_of(script.modules[0].path)
    if definition.is_from_guildfile:
        names.update(definition.defaults)
        if definition.names_dest or names & assigned or script.reads_flag_variables:
            return False
    elif names <= assigned:
        return False
    return not script.parser.is_imported_by_guild or any(map(script.declares, names))


def _may_look_like_an_option(value: Any) -> bool:
    """argparse takes `-1e-05` for an option, and a range or a normal may draw such a number."""
    return bool(re.match(r"-(?![\d.]+$)|\w*\[-|normal\[", str(value)))


def _refuse_dropped_nulls(definition: Definition, passing: Passing, nulls: set[str]) -> None:
    """Guild leaves a null flag out, and the script then takes its own default."""
    for name in sorted(nulls):
        kind = passing.declaration(name).kind
        has_default = kind != "NoneType" if kind else definition.defaults.get(name) is not None
        if has_default:
            raise UsageError(
                f"{name}=null cannot be passed: Guild would leave it out, and the script would "
                "take its default. Drop that value, or make None the script's default."
            )


def _refuse_fixed_switches(passing: Passing, given: Flags) -> None:
    """Guild would record `no` for a switch that stays on whatever it is given."""
    for name, value in given.items():
        if any(item is False for item in as_list(value)) and passing.declaration(name).off is None:
            replace(passing, style="args").arguments(name, False)


def _mend_definition(definition: Definition, passing: Passing) -> None:
    """Tells Guild of the switches and lists that it has missed, or taken the wrong way round."""
    for name in definition.defaults:
        declared = passing.declaration(name)
        sides = {True: declared.on, False: declared.off}
        named = {side: args[0] for side, args in sides.items() if args and len(args) == 1}
        if named and not passing.is_command:
            definition.mend_switch(name, named)
        elif declared.lists == "spread" and not passing.style:
            definition.mend_list(name)


def adapt_value(definition: Definition, passing: Passing, name: str, value: Any) -> Any:
    """A given value as the script is to get it."""
    takes_text = passing.declaration(name).kind == "str" or definition.types.get(name) == "string"
    takes_text |= name in passing.in_source and isinstance(definition.defaults.get(name), str)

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
        definition.extras.included += filter(None, (_within(root, root / name) for name in small))
    if name := passing.config_file:
        if not (inside := _within(root, root / name)):
            raise UsageError(f"the config file {name} must lie in {root}. Copy it there.")
        keys = {
            part
            for key in config_file.read(root / name).values()
            for part in (key, *key.split("."))
        }
        beside = [n for n in definition.defaults if n not in keys and passing.declaration(n).option]
        definition.extras.included.append(inside)
        return replace(passing, style=f"config:{inside}", leading=[], beside_config=beside)
    style = "args" if passing.style == "equals" else passing.style
    if script.module and style == script.parser.style:
        leading = script.parser.leading_arguments(script.module, script.command)
        leading += _config_folder(definition, script, script.module)
    return replace(passing, leading=leading)


def _config_folder(definition: Definition, script: Script, module: Module) -> list[str]:
    name, root = script.parser.config_folder(module), definition.project_dir.resolve()
    if not name or not (folder := (module.path.parent / name).resolve()).is_dir():
        return []
    if inside := _within(root, folder):
        definition.extras.included.append(f"{inside}/*.y*ml".removeprefix("./"))
        return []
    definition.extras.required.append((folder, CONFIG_FOLDER))
    copy = os.path.relpath(root / CONFIG_FOLDER / folder.name, module.path.parent.resolve())
    return script.parser.config_folder_arguments(copy, script.command)


def _within(root: Path, path: Path) -> str | None:
    name = os.path.relpath(path, root)
    return None if name.split(os.sep)[0] == ".." else name
