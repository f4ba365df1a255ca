"""Puts together what guild.yml, the command, config files and the source say of the defaults."""

import os
import re
from dataclasses import replace
from functools import cached_property

from guild_raytune.compat.guild.definition import Definition
from guild_raytune.core.source import Module
from guild_raytune.core.values import Flags
from guild_raytune.flags.defaults import (
    arguments,
    config_files,
    default,
    fields,
    hydra,
    jsonargparse,
    options,
    signatures,
    variables,
)
from guild_raytune.flags.defaults.code import Code
from guild_raytune.flags.defaults.default import Default, Defaults, name_in
from guild_raytune.flags.defaults.wandb import WandbConfig
from guild_raytune.flags.passing import COMMAND_FLAG, GLOBALS
from guild_raytune.flags.script import Script

_READERS = {
    "argparse": options.argparse,
    "click": options.click,
    "typer": signatures.typer,
    "fire": signatures.fire,
    "tyro": signatures.tyro,
}
_CONFIG_MODULE = re.compile(r"(?i)(configs?|configuration|cfg|settings|h?params|hyperparam\w*)")
_GUILD_KINDS = {"float": "float", "int": "int", "boolean": "bool", "string": "str"}


class Finder:
    def __init__(self, definition: Definition, given: Flags) -> None:
        definition.mend_click_defaults()
        flags = definition.defaults | given if definition.is_from_guildfile else given
        self._definition, self._root = definition, definition.project_dir
        self._script = script = Script.of(definition, flags)
        self._code = Code(self._root, script.modules[0]) if script.modules else None
        self._flags = arguments.fixed(flags)
        self._words = arguments.filled(script.arguments, self._flags)
        self._options = {n: texts[0] for n, texts in arguments.options(self._words) if texts}
        self._variables = variables.assigned(self._code.main) if self._code else {}

    def defaults(self, pass_as: str | None) -> Defaults:
        """A setting of `wandb.config` may have been found already, as the entry of a dict."""
        found = self._passed(pass_as)
        known = {name.rpartition(".")[2] for name in found if "." in name}
        in_wandb = WandbConfig(self._root, self._script).defaults
        return {name: each for name, each in in_wandb.items() if name not in known} | found

    def _passed(self, pass_as: str | None) -> Defaults:
        definition, (style, _, file) = self._definition, (pass_as or "").partition(":")
        if definition.is_trainer:
            found = self._constructors()
        elif style == "config":
            found = config_files.read(self._root / file)
            found |= self._options_beside(found)
        elif style == "env":
            found = options.variables(self._code) if self._code else {}
        elif definition.notebook:
            return self._with_definition({})
        elif style == GLOBALS or (not style and self._sets_variables()):
            return self._without_replaced(self._with_definition({}))
        else:
            return self._without_replaced(self._for_command_line(style))
        return self._with_definition(found) if definition.is_from_guildfile else found

    def _options_beside(self, in_file: Defaults) -> Defaults:
        """Those that a config file lacks are still passed on the command line."""
        if not (self._code and self._script.is_imported):
            return {}
        own = self._declared
        if self._script.parser.name == "argparse":
            own = options.argparse(self._code, self._words, beside_file=True)
        keys = {part for name in in_file for part in (name, *name.split("."))}
        return default.without(self._without_replaced(self._doubted(own)), [*keys, *self._options])

    def config_files(self) -> list[str]:
        return sorted({name for names in self._config_files for name in names})

    def nearest_config_files(self) -> list[str]:
        """A file that the command names is laid over those that the source names. A module of
        settings counts only where there is neither."""
        if not self._reads_own_config:
            return []
        modules = self._script.modules[1:]
        paths = (each.path for each in modules if _CONFIG_MODULE.fullmatch(each.path.stem))
        in_python = [os.path.relpath(path, self._root) for path in paths]
        return next(filter(None, self._config_files), in_python)

    @property
    def _reads_own_config(self) -> bool:
        """Not if that is Hydra's to compose or Guild's to write."""
        is_hydra = self._script.parser.name == "hydra"
        return not (is_hydra or self._definition.dest.startswith("config:"))

    @cached_property
    def _config_files(self) -> list[list[str]]:
        """Those that the command names, and those that the source names."""
        if not self._reads_own_config:
            return []
        own = self._declared or self._variables
        given = {name_in(own, n) or n: v for n, v in (self._options | self._flags).items()}
        imported = self._definition.defaults if self._script.is_imported else {}
        known = {n: v for n, v in default.values(self._declared).items() if v is not None}
        by_command = config_files.named_by_flags(imported | known | given)
        by_command += filter(config_files.is_config, arguments.positional(self._words))
        unused = [own[name].value for name in given if name in own]
        in_source = config_files.named_in(self._code) if self._code else ()
        return [
            sorted({os.path.normpath(n) for n in names if config_files.read(self._root / n)})
            for names in (by_command, [name for name in in_source if name not in unused])
        ]

    @property
    def replaces_options(self) -> bool:
        return bool(self._code and options.are_replaced(self._code))

    @cached_property
    def _declared(self) -> Defaults:
        """What the script's parser takes, by the source."""
        code, library = self._code, self._script.parser.name
        given = self._options | self._flags
        if not code:
            return {}
        if library == "hydra":
            return hydra.composed(code, self._words, self._flags)
        if library == "jsonargparse":
            named = (texts for n, texts in arguments.options(self._words) if n in ("config", "c"))
            configs = [*(texts[0] for texts in named if texts), self._flags.get("config")]
            return jsonargparse.settings(code, self._words, given, [str(c) for c in configs if c])
        if library == "huggingface":
            return signatures.huggingface(code, self._words, given.get("config"))
        if library == "absl":
            return options.absl(code, given)
        return _READERS[library](code, self._words) if library in _READERS else {}

    def _constructors(self) -> Defaults:
        model = self._flags.get("model")
        path = self._definition.source_of(model.partition(":")[0]) if model else None
        module = Module.read(path) if path else None
        return signatures.constructors(Code(self._root, module), self._flags) if module else {}

    def _sets_variables(self) -> bool:
        """Guild sets global variables in any script where it has found no parser."""
        definition = self._definition
        if not definition.sets_globals:
            return False
        names_variables = definition.names_dest or self._variables.keys() & definition.defaults
        return bool(definition.is_from_guildfile and names_variables) or not self._declared

    def _for_command_line(self, style: str) -> Defaults:
        definition, script, code = self._definition, self._script, self._code
        found = self._declared
        if code and not script.module and code.calls("exec|globals"):
            found = self._variables | variables.of_executed_files(code, self._words)
        is_overrides = (style or script.parser.style) == "overrides"
        read = arguments.overrides if is_overrides else arguments.options
        found = arguments.laid_over(found, read(script.arguments))
        if definition.is_from_guildfile or definition.is_command or script.is_imported:
            found = self._with_definition(found)
        takes_any = definition.has_flag_arguments and not definition.dest.startswith("config:")
        if not (style or definition.is_command or takes_any):
            return {name: found[name] for name in definition.defaults if name in found}
        if script.is_imported and not (style or definition.is_command):
            found = default.without(found, self._options)  # Guild would ignore these flags
        is_plain = script.parser.is_imported_by_guild and not definition.is_from_guildfile
        return self._doubted(found) if is_plain else found

    def _with_definition(self, found: Defaults) -> Defaults:
        """Guild passes its own defaults in every run, whether it has read them in guild.yml, among
        the script's variables, or by running the script up to its parser."""
        definition, found = self._definition, dict(found)
        types, texts = definition.types, definition.descriptions
        argument_name = definition.flag_attributes.argument_name
        for name, value in definition.defaults.items():
            if name == COMMAND_FLAG and definition.is_command:
                continue
            is_entry = "." in name and name in definition.extras.optional
            if is_entry and self._is_option(name.rpartition(".")[2]):
                continue  # the option of that name takes its place
            own = self._variables.get(name) if definition.sets_globals else None
            own = found.pop(name_in(found, argument_name(name)) or "", own or Default(None))
            text = " ".join(texts[name].split()) or own.help
            own = replace(own, help=text, kind=_GUILD_KINDS.get(types.get(name, ""), own.kind))
            is_set = arguments.is_single(name, value)
            found[name] = replace(own.with_value(value), is_inherited=False) if is_set else own
        return found

    def _is_option(self, name: str) -> bool:
        is_imported = self._script.is_imported and name in self._definition.imported
        return is_imported or self._script.declares(name)

    def _doubted(self, found: Defaults) -> Defaults:
        """Where an option and a config file differ, only the script knows which of them wins."""
        found, own = dict(found), default.without(found, self._options)
        if self._script.skips_unknown_options and self.replaces_options and not self.config_files():
            # Guild has read the defaults before the script's second look at its command line.
            unsure = (n for n in own if self._declared.get(n, own[n]).value is None)
            found |= fields.unknown({name: own[name] for name in unsure})
        for file in self.config_files():
            for setting, each in config_files.read(self._root / file).items():
                name = name_in(own, setting.rpartition(".")[2])
                if name and found[name].value != each.value:
                    found[name] = replace(found[name], value=None)
        return found

    def _without_replaced(self, found: Defaults) -> Defaults:
        if not (code := self._code):
            return found
        executed = variables.of_executed_files(code, self._words)
        replaced = {n for n in executed.keys() & found if found[n].value != executed[n].value}
        replaced |= variables.replaced_variables(code) - set(self._declared)
        return default.without(
            found, replaced - set(self._options) | variables.replaced_options(code)
        )
