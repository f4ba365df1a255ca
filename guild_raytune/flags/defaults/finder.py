"""Puts together what guild.yml, the command, config files and the source say of the defaults."""

import os
from dataclasses import replace
from functools import cached_property

from guild_raytune.compat.guild.definition import Definition
from guild_raytune.core.source import Module
from guild_raytune.core.values import Flags, as_list
from guild_raytune.flags import command_line
from guild_raytune.flags.defaults import (
    arguments,
    config_files,
    default,
    hydra,
    jsonargparse,
    options,
    signatures,
    variables,
)
from guild_raytune.flags.defaults.code import Code
from guild_raytune.flags.defaults.default import Default, Defaults, name_in
from guild_raytune.flags.parsers.base import key
from guild_raytune.flags.passing import COMMAND_FLAG, GLOBALS
from guild_raytune.flags.script import Script

_READERS = {
    "argparse": options.argparse,
    "click": options.click,
    "absl": options.absl,
    "typer": signatures.typer,
    "fire": signatures.fire,
    "tyro": signatures.tyro,
    "huggingface": signatures.huggingface,
}
_GUILD_KINDS = {"float": "float", "int": "int", "boolean": "bool", "string": "str"}


class Finder:
    def __init__(self, definition: Definition, given: Flags) -> None:
        definition.mend_click_defaults()
        self._definition, self._root, command = (
            definition,
            definition.project_dir,
            definition.command,
        )
        declared = definition.defaults if definition.is_from_guildfile else {}
        self._flags = arguments.fixed(declared | given)
        if definition.is_command:
            command = command_line.split(
                next(iter(as_list((declared | given).get(COMMAND_FLAG))), None)
            )
        self._script = Script(definition, command)
        self._words = self._script.arguments
        self._code = Code(self._root, self._script.modules[0]) if self._script.modules else None

    def defaults(self, pass_as: str | None) -> Defaults:
        kind, _, file = (pass_as or "").partition(":")
        if self._definition.is_trainer:
            found = self._constructors()
        elif kind == "config":
            found = config_files.read(self._root / file)
        elif kind == "env":
            found = options.variables(self._code) if self._code else {}
        elif kind == GLOBALS or (not kind and self._sets_variables()):
            return self._variables()
        else:
            return self._options(kind)
        return self._with_definition(found) if self._definition.is_from_guildfile else found

    def config_files(self) -> list[str]:
        """Those that the script reads, if they are not Hydra's or Guild's to write."""
        if self._script.parser.name == "hydra" or self._definition.dest.startswith("config:"):
            return []
        own = {name: each.value for name, each in self._declared.items()}
        if self._code and not own:
            own = {name: each.value for name, each in variables.assigned(self._code.main).items()}
        given = {name_in(self._declared, n) or n: v for n, v in self._given.items()}
        names = config_files.named_by_flags(
            given | {n: own[n] for n in self._declared if n not in given}
        )
        # The value of any other option is no positional argument.
        pairs = zip(["", *self._words], self._words, strict=False)
        names += [
            w for before, w in pairs if config_files.is_config(w) and "-" not in (before[:1], w[0])
        ]
        if self._code:
            unused = [own.get(name) for name in given]
            names += [name for name in config_files.named_in(self._code) if name not in unused]
        return sorted({os.path.normpath(n) for n in names if config_files.read(self._root / n)})

    @cached_property
    def _given(self) -> Flags:
        """By the command's own words, and by flags."""
        return {n: texts[0] for n, texts in arguments.options(self._words) if texts} | self._flags

    @cached_property
    def _declared(self) -> Defaults:
        """What the script's parser takes, by the source."""
        code, library = self._code, self._script.parser.name
        if code and library == "hydra":
            return hydra.composed(code, self._words, self._flags)
        if code and library == "jsonargparse":
            named = [
                t[0] for name, t in arguments.options(self._words) if t and name in ("config", "c")
            ]
            configs = [*named, *filter(None, [self._flags.get("config")])]
            return jsonargparse.settings(code, self._words, self._given, configs)
        return _READERS[library](code, self._words) if code and library in _READERS else {}

    def _constructors(self) -> Defaults:
        path = self._definition.source_of(
            str(self._flags.get("model", "")).partition(":")[0] or "-"
        )
        module = Module.read(path) if path else None
        return signatures.constructors(Code(self._root, module), self._flags) if module else {}

    def _sets_variables(self) -> bool:
        """Guild sets global variables in any script where it has found no parser."""
        definition = self._definition
        if not definition.sets_globals:
            return False
        if definition.is_from_guildfile and self._code:
            assigned = set(variables.assigned(self._code.main))
            if definition.names_dest or assigned & set(definition.defaults):
                return True
        return not self._declared

    def _variables(self) -> Defaults:
        if not self._code:
            return self._with_definition({})
        assigned = variables.assigned(self._code.main)
        found = self._with_definition(
            {n: d for n, d in assigned.items() if n in self._definition.defaults}
        )
        return _without(found, variables.replaced_variables(self._code, self._words))

    def _options(self, style: str) -> Defaults:
        definition, script, code = self._definition, self._script, self._code
        if not (definition.has_flag_arguments or definition.is_command or style):
            found = arguments.laid_over(self._declared, arguments.options(self._words))
            return self._with_definition(
                {n: d for n, d in found.items() if n in definition.defaults}
            )
        found = self._declared
        if definition.dest.startswith("config:"):
            return self._with_definition({})
        if code and not script.module and code.calls("exec|globals"):
            found = variables.laid_over(code, variables.assigned(code.main), self._words)
        if script.parser.name == "huggingface":
            found = self._under_config(found)
        is_overrides = (style or script.parser.style) == "overrides"
        written = (arguments.overrides if is_overrides else arguments.options)(self._words)
        found = arguments.laid_over(found, written)
        if definition.is_from_guildfile or script.is_imported:
            found = self._with_definition(found)
        if script.is_imported and not (style or definition.is_command):
            # Guild ignores a flag that the operation's command already has.
            found = _without(found, {key(name) for name, _ in arguments.options(self._words)})
        if script.parser.is_imported_by_guild or script.parser.name == "absl":
            found = self._doubted(found)
        return _without(found, variables.replaced_options(code) if code else set())

    def _under_config(self, found: Defaults) -> Defaults:
        """TRL's parser takes a file whose values stand in for the defaults."""
        read = config_files.read(self._root / str(self._given.get("config")))
        known = (name for name in read if name in found)
        return found | {
            n: replace(found[n].with_value(read[n].value), is_inherited=False) for n in known
        }

    def _doubted(self, found: Defaults) -> Defaults:
        """Where an option and a config file differ, only the script knows which of them wins."""
        found = dict(found)
        for file in self.config_files():
            for setting, each in config_files.read(self._root / file).items():
                name = name_in(found, setting.rpartition(".")[2])
                if name and found[name].value != each.value:
                    found[name] = replace(found[name], value=None)
        return found

    def _with_definition(self, found: Defaults) -> Defaults:
        """Guild passes its own defaults in every run, whether it has read them in guild.yml or by
        running the script up to its parser."""
        definition, found = self._definition, dict(found)
        attributes, types, texts = (
            definition.flag_attributes,
            definition.types,
            definition.descriptions,
        )
        for name, value in definition.defaults.items():
            if name == COMMAND_FLAG and definition.is_command:
                continue
            own = found.pop(name_in(found, attributes.argument_name(name)) or "", Default(None))
            kind = _GUILD_KINDS.get(types.get(name, ""), own.kind)
            own = replace(own, help=default.of(None, texts[name]).help or own.help, kind=kind)
            is_plain = arguments.is_single(name, value)
            found[name] = replace(own.with_value(value), is_inherited=False) if is_plain else own
        return found


def _without(found: Defaults, names: set[str]) -> Defaults:
    return {name: each for name, each in found.items() if key(name) not in names}
