"""Checks a search's values against the script that will get them, before any trial starts."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from guild_raytune.compat.guild.definition import Definition
from guild_raytune.core import privacy
from guild_raytune.core.values import Flags
from guild_raytune.core.variables import Variables
from guild_raytune.flags import command_line, defaults
from guild_raytune.flags.config_file import ConfigFile
from guild_raytune.flags.defaults.default import Default, name_in, values
from guild_raytune.flags.passing import COMMAND_FLAG, GLOBALS, SWEEP, Passing
from guild_raytune.flags.source_flags import SourceFlags
from guild_raytune.plan.dimensions import Choice, Normal, Range
from guild_raytune.plan.notation import parse_dimension


class FlagChecks:
    def __init__(self, definition: Definition, passing: Passing) -> None:
        self._definition, self._passing = definition, passing
        self._attributes, name = definition.flag_attributes, passing.config_file
        self._config = ConfigFile(Path(definition.project_dir, name)) if name else None
        self._found: dict[str, Default] | None = None

    def _passed(self, flags: Flags) -> Flags:
        kept = {name: v for name, v in flags.items() if not self._attributes.is_skipped(name)}
        return self._passing.passed(kept)

    def _all_defaults(self, flags: Flags) -> dict[str, Default]:
        if self._found is None:
            self._found = defaults.find(self._definition, flags, self._passing.style)
        return self._found

    def _default(self, name: str, flags: Flags) -> Default:
        found = self._all_defaults(flags)
        return found.get(name_in(found, name) or "", Default(None))

    def defaults(self, flags: Flags) -> Flags:
        """The values that the script has for the searched flags when it is given none."""
        searched = (name for name, value in flags.items() if parse_dimension(name, value))
        found = {name: self._default(name, flags).value for name in searched}
        return {name: v for name, v in found.items() if type(v) in (bool, int, float, str)}

    def unset(self, flags: Flags) -> Flags:
        """The script's other flags. A default is kept only if it is a number or a harmless word."""
        found = values(self._all_defaults(flags))
        if source := self._passing.source:
            entries = Variables(Path(self._definition.project_dir, source)).values
            found = {name: given[0] for name, given in entries.items()} | found
        return {n: v if _may_be_stored(n, v) else None for n, v in found.items() if n not in flags}

    def types(self, flags: Flags) -> dict[str, str]:
        """The declared types, and `float` for a range such as `[0:1]` that must draw reals."""
        types = self._definition.types
        for name, value in flags.items():
            dimension = parse_dimension(name, value)
            if types.get(name) in (None, "number") and isinstance(dimension, Range):
                kind = self._default(name, flags).kind
                is_unit = self._passing.style and (dimension.low, dimension.high) == (0, 1)
                is_real = kind == "float" or (is_unit and kind is None)
                if is_real and not value.startswith(("randint", "logint")):
                    types[name] = "float"
        return types

    def warnings(self, flags: Flags, types: dict[str, str]) -> Iterator[str]:
        for name in self._unnamed_settings(flags):
            yield (
                f"Warning: {name} is set in wandb.config, but the script never names it. Check its "
                "spelling, unless the script hands its whole config to a library."
            )
        for name, value in flags.items():
            dimension = parse_dimension(name, value, types.get(name))
            draws_reals = isinstance(dimension, Range | Normal) and not dimension.integer
            if draws_reals and self._default(name, flags).kind == "int":
                yield (
                    f"Warning: {name}={value} draws reals, but the default of {name} is an "
                    "integer. If it must be one, use logint[LOW:HIGH] or randint[LOW:HIGH]."
                )
            if dimension and (declared := self._passing.declaration(name)).on == []:
                yield (
                    f"Warning: as in Guild, {name} holds the value that the script stores. So "
                    f"{name}=no passes {declared.option}, and {name}=yes leaves it out."
                )

    def _unnamed_settings(self, flags: Flags) -> Iterator[str]:
        """The searched flags that can arrive only by `wandb.config`, and may not be read there."""
        if not self._passing.wandb:
            return
        source, agent = SourceFlags(self._definition, flags), self._passing.agent
        if source.wandb.is_read and not (source.script.module or source.reader):
            for name in agent.keys if self._passing.style == SWEEP else agent.alone:
                is_named = source.wandb.may_read(name) or source.wandb.may_read(
                    agent.keys[name][-1]
                )
                if parse_dimension(name, flags.get(name)) and not is_named:
                    yield name

    def check(self, flags: Flags) -> None:
        """Raises for any listed value that the script could not be given."""
        if self._passing.style in (None, GLOBALS):
            return
        typical = {name: _listed(name, value)[0] for name, value in flags.items()}
        self._check_trial(typical, None)
        for name, value in flags.items():
            for item in _listed(name, value)[1:1000]:
                self._check_trial(typical | {name: item}, name)

    def _check_trial(self, flags: Flags, only: str | None) -> None:
        passing, passed = self._passing, self._passed(flags)
        if passing.is_command:
            for name in command_line.placed(flags[COMMAND_FLAG], flags):
                passing.text(name, flags[name])
        passed = {name: value for name, value in passed.items() if only in (None, name)}
        if self._config:
            self._config.with_flags(passing.for_config(passed))
        elif passing.style == "env":
            passing.variables(passed)
        for name, value in passed.items():
            if not self._attributes.has_own_form(name):
                passing.arguments(name, value)


def _may_be_stored(name: str, value: Any) -> bool:
    is_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z_]{1,20}", value)
    return bool(is_word or type(value) in (bool, int, float)) and not privacy.is_secret(name, value)


def _listed(name: str, value: Any) -> list[Any]:
    dimension = parse_dimension(name, value)
    if isinstance(dimension, Choice):
        return list(dimension.values)
    return [1 if dimension else value]
