"""The flags that Guild misses or mistakes among the variables of a script or a notebook."""

import os
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from guild_raytune.compat.guild.definition import Definition
from guild_raytune.core.errors import UsageError
from guild_raytune.core.source import strings
from guild_raytune.core.text import did_you_mean
from guild_raytune.core.values import Flags
from guild_raytune.core.variables import Variables
from guild_raytune.flags import argv_reader
from guild_raytune.flags.argv_reader import ArgvReader
from guild_raytune.flags.defaults.wandb import WandbConfig
from guild_raytune.flags.passing import COMMAND_FLAG
from guild_raytune.flags.script import Script

_JUPYTER = ("nbclient", "ipykernel")


class SourceFlags:
    def __init__(self, definition: Definition, flags: Flags) -> None:
        self._definition = definition
        self.script = script = Script.of(definition, definition.defaults | flags)
        self.reader = self._find_reader()
        self.is_read_by_hand = self._is_read_by_hand(flags)
        self.path: Path | None = definition.notebook  # of the file in which flags can be written
        if script.modules and self._may_write_entries():
            self.path = script.modules[0].path
        self.written = self._written(self.path) if self.path else {}
        self.wandb = WandbConfig(definition.project_dir, script)

    def for_wandb(
        self, flags: Flags, style: str | None = None
    ) -> tuple[dict[str, list[str]], list[str]]:
        """The flags to set in `wandb.config`, with their keys, and those that have no other way.

        A value that the script takes otherwise, and then copies there, may have been changed on
        the way. So such a flag is set only if wandb would otherwise hold a fixed default.
        """
        definition, script, wandb = self._definition, self.script, self.wandb
        if not wandb.is_read:
            return {}, []
        if style or definition.names_dest:  # the user has said how the script takes its flags
            return {name: wandb.keys[name] for name in wandb.defaults}, []
        has_parser = script.module or self.reader
        names = set(wandb.keys)
        if not has_parser or script.skips_unknown_options:
            listed = definition.defaults if definition.is_from_guildfile else {}
            names |= {*flags, *listed} - {COMMAND_FLAG}
        own = {name for name in names - self._taken_otherwise() if not script.declares(name)}
        keys = {name: wandb.keys_of(name) for name in sorted({*own, *wandb.defaults})}
        takes_any = self.reader or (script.module and not script.parser.is_imported_by_guild)
        if takes_any or not script.modules:
            return keys, []
        return keys, sorted(own & wandb.keys.keys() if has_parser else own)

    def _taken_otherwise(self) -> set[str]:
        """The names that reach the script as its variables, or as options that Guild knows."""
        definition, script = self._definition, self.script
        taken = {*self.written, *(self.reader.values if self.reader else ())}
        if script.is_imported:
            taken |= definition.imported - definition.extras.optional
        if script.modules and definition.sets_globals:
            taken |= definition.globals_of(script.modules[0].path)
        return taken

    def _find_reader(self) -> ArgvReader | None:
        """A library in an imported module, which may be a program too, yields to the script."""
        script = self.script
        if not script.modules or script.module is script.modules[0]:
            return None
        modules = script.modules[:1] if script.module else script.modules
        return argv_reader.find(self._definition.project_dir, modules, script.command)

    def _is_read_by_hand(self, flags: Flags) -> bool:
        definition = self._definition
        if not self.reader or definition.names_dest:
            return False
        if definition.is_command:
            return True
        if not definition.has_flag_arguments:
            return False
        if self.reader.sets_globals:
            return True
        # Guild's way stays if it brings the flags, since such code may know only a few.
        names = {name for name in flags if "." not in name}
        if definition.is_from_guildfile:
            names.update(definition.defaults)
        if self.script.reads_flag_variables:
            return False
        assigned = definition.globals_of(self.script.modules[0].path)
        return bool(names) and names.isdisjoint(assigned)

    def _may_write_entries(self) -> bool:
        """Not where a dotted name already means something else, as in Hydra."""
        script, definition = self.script, self._definition
        if script.module and not script.parser.is_imported_by_guild:
            return False
        if self.reader and not self.reader.sets_globals:
            return False
        has_other_way = definition.dest.partition(":")[0] not in ("globals", "args")
        return not has_other_way and (definition.has_flag_arguments or definition.is_command)

    def _written(self, path: Path) -> dict[str, list[Any]]:
        definition, script = self._definition, self.script
        if definition.notebook:
            patterned = definition.replaced_by_pattern
            return {n: v for n, v in Variables(path).values.items() if n not in patterned}
        taken = set[str]()
        if not definition.sets_globals and (script.skips_unknown_options or not script.module):
            taken = set(definition.defaults) - definition.extras.optional  # and may be arguments
        values = Variables(path).values.items()
        return {n: v for n, v in values if n not in taken and not script.declares(n)}

    def declare(self, flags: Flags) -> None:
        """They can then be given or proposed. One that is neither is left as the source has it."""
        definition, known = self._definition, self._definition.defaults
        values = dict(self.written)
        if self.reader and self.is_read_by_hand:
            values |= {name: [value] for name, value in self.reader.values.items()}
        for name in self.for_wandb(flags)[0]:
            if self.wandb.may_read(name) and not self.script.declares(name):
                default = self.wandb.defaults.get(name)
                values.setdefault(name, [default.value] if default else [])
        for name, found in values.items():
            if name not in known and (name in flags or definition.imports_all_flags):
                definition.offer(name, _default(found))
        # Guild would search a list, and put a default in place of a config file's value.
        for name in definition.imported & known.keys() - set(definition.replaced_by_pattern):
            default = _default(values.get(name, []))
            if self.is_read_by_hand or (definition.notebook and default is None):
                definition.offer(name, default)
            elif self.script.is_imported and isinstance(known[name], list):
                definition.set_default(name, None)
        self._refuse_unknown_entries(flags)
        self._refuse_positionals(flags)

    def _refuse_positionals(self, flags: Flags) -> None:
        """Guild passes only options."""
        definition, module = self._definition, self.script.module
        if not module or definition.is_command or definition.is_from_guildfile:
            return
        firsts = [name for call in module.calls(".add_argument") for name in strings(call)[:1]]
        positionals = [name for name in firsts if not name.startswith("-")]
        if given := [name for name in positionals if name in flags.keys() - definition.imported]:
            main = os.path.relpath(self.script.modules[0].path, definition.project_dir)
            command = " ".join(["python", shlex.quote(main), *(f"{{{n}}}" for n in positionals)])
            raise UsageError(
                f"{given[0]} is a positional argument, which Guild cannot pass. Give the same "
                f"flags and options to: guild run raytune:command cmd={shlex.quote(command)}"
            )

    def _refuse_unknown_entries(self, flags: Flags) -> None:
        """Guild would set a variable with a dot in its name, which no script can read."""
        definition = self._definition
        if not (self.path and (definition.notebook or definition.sets_globals)):
            return
        if self.script.module or self.is_read_by_hand:
            return
        for name in sorted(flags.keys() - definition.defaults.keys()):
            whole, _, key = name.rpartition(".")
            if any(entry.startswith(f"{whole}.") for entry in self.written):
                raise UsageError(
                    f"the dict {whole} in {self.path.name} has no entry '{key}'."
                    f"{did_you_mean(name, self.written)} To tune a new entry, add it to the dict."
                )


def _default(values: list[Any]) -> Any:
    """None unless the source gives one number or text throughout."""
    is_plain = len(set(map(repr, values))) == 1 and isinstance(values[0], int | float | str)
    return values[0] if is_plain else None


def declare(definition: Definition, flags: Flags) -> None:
    """A batch file may yet give `raytune:command` its command."""
    if definition.is_sweep:
        return
    if not definition.is_built_in or (definition.defaults | flags).get(COMMAND_FLAG):
        SourceFlags(definition, flags).declare(flags)


def refuse_missing_jupyter() -> None:
    if missing := [name for name in _JUPYTER if not find_spec(name)]:
        command = shlex.join([sys.executable, "-m", "pip", "install", *missing])
        raise UsageError(
            f"a notebook needs {' and '.join(missing)} to run. Install with: {command}"
        )
