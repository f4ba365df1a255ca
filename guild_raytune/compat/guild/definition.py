"""An operation as guild.yml, or Guild's reading of a script, defines it."""

import os
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from guild import flag_util, guildfile, op_util, python_util
from guild.commands import run_impl

from guild_raytune.compat.guild import models, notebook
from guild_raytune.compat.guild.flag_attributes import FlagAttributes
from guild_raytune.compat.guild.models import OPERATIONS
from guild_raytune.core.errors import UsageError
from guild_raytune.core.values import Flags

NAMES = ("raytune", "ray-tune")
_SWEEP = (models.NAME, "sweep")
_GLOBAL_DESTS = ("globals", "global", "dict", "namespace")


@dataclass
class Extras:
    """What the plugin adds to an operation's source and dependencies, or takes out."""

    included: list[str] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)
    required: list[tuple[Path, str]] = field(default_factory=list)  # each with its folder in a run
    optional: set[str] = field(default_factory=set)  # flags that count only once they are given
    block: Flags | None = None  # what a sweep file says, in the place of `raytune:`


class Definition:
    def __init__(self, opdef: Any) -> None:
        self._opdef = opdef
        self.extras: Extras = vars(opdef).setdefault("raytune_extras", Extras())
        self.is_from_guildfile = bool(opdef.guildfile.src)
        self.secrets: list[str] = list(opdef.env_secrets or [])

        if not self.is_from_guildfile and (opdef.main or "").startswith(notebook.MODULE):
            # A run gets the notebook's own folder. Guild's paths fail for a subfolder or a space.
            opdef.guildfile.dir = os.path.abspath(opdef.guildfile.dir)
            opdef.main = shlex.join([notebook.MODULE, Path(opdef.name).name])
        if opdef.main and not opdef.exec_:
            self.command = ["${python_exe}", "-um", "guild.op_main", *op_util.split_cmd(opdef.main)]
            self.has_flag_arguments = True
        else:
            self.command = op_util.split_cmd(opdef.exec_ or "")
            self.has_flag_arguments = "${flag_args}" in (opdef.exec_ or "")
        self.is_built_in = any(arg.startswith(OPERATIONS) for arg in self.command)
        self.is_trainer = f"{OPERATIONS}.train" in self.command
        self.is_command = f"{OPERATIONS}.launch" in self.command
        self.is_sweep = self.is_command and (opdef.modeldef.name, opdef.name) == _SWEEP
        self.is_in_place = f"{OPERATIONS}.in_place" in self.command

        self.dest: str = opdef.flags_dest or "args"
        self.names_dest = self.is_from_guildfile and "flags-dest" in opdef.as_data()
        self.sets_globals = self.has_flag_arguments and self.dest.partition(":")[0] in _GLOBAL_DESTS

        root = opdef.sourcecode.root or opdef.modeldef.sourcecode.root
        self.project_dir = Path(opdef.guildfile.dir or ".", root or ".")  # of a run's source
        self.selects_source = bool(opdef.sourcecode.specs or opdef.modeldef.sourcecode.specs)

    @property
    def block(self) -> Any:
        """The value of `raytune:`. None if there is no such key."""
        if self.extras.block:
            return self.extras.block
        data = self._opdef.as_data()
        for name in NAMES:
            if name in data:
                return {} if data[name] is None or data[name] is True else data[name]
        return None

    @property
    def names_the_plugin(self) -> bool:
        return not set(NAMES).isdisjoint(run_impl._configured_plugins(self._opdef))

    @property
    def text(self) -> str:
        """The text of its guild.yml, if it has one."""
        source = Path(self._opdef.guildfile.src or "")
        return source.read_text(errors="replace") if source.is_file() else ""

    @property
    def objective(self) -> str | None:
        """Guild gives every bare script the objective `loss`, which no one asked for."""
        named = self._opdef.objective and self.is_from_guildfile
        return run_impl._objective_for_opdef(self._opdef) if named else None

    @property
    def defaults(self) -> Flags:
        return {flag.name: flag.default for flag in self._opdef.flags}

    @property
    def types(self) -> dict[str, str]:
        return {flag.name: flag.type for flag in self._opdef.flags if flag.type}

    @property
    def limits(self) -> dict[str, tuple[float | None, float | None]]:
        """The `min` and the `max` of the flags that have either."""
        bounded = (f for f in self._opdef.flags if (f.min, f.max) != (None, None))
        return {flag.name: (flag.min, flag.max) for flag in bounded}

    @property
    def with_choices(self) -> set[str]:
        return {flag.name for flag in self._opdef.flags if flag.choices}

    @property
    def descriptions(self) -> dict[str, str]:
        return {flag.name: flag.description or "" for flag in self._opdef.flags}

    def declare(self, names: Iterable[str]) -> None:
        known = {name for flag in self._opdef.flags for name in (flag.name, flag.alias)}
        new = sorted(set(names) - known)
        self._opdef.flags += [guildfile.FlagDef(name, {}, self._opdef) for name in new]

    def offer(self, name: str, default: Any) -> None:
        """Declares a flag whose default is the source's own, and so is not to be passed."""
        self.declare([name])
        self.set_default(name, default)
        self.extras.optional.add(name)

    @property
    def imports_all_flags(self) -> bool:
        return not self.is_from_guildfile or self._opdef.flags_import in (True, "all")

    @property
    def imported(self) -> set[str]:
        """The flags whose defaults Guild has taken from the source, and not from guild.yml."""
        if self.is_built_in:
            return set()
        written = guildfile._init_flags(self._opdef.as_data(), self._opdef)
        own = {flag.name for flag in written if flag.default is not None or flag.required}
        return set(self.defaults) - own if self.is_from_guildfile else set(self.defaults)

    @property
    def notebook(self) -> Path | None:
        """The one that it runs."""
        if self.command[3:4] != [notebook.MODULE] or len(self.command) < 5:
            return None
        path = Path(self.project_dir, self.command[4])
        return path if path.is_file() else None

    @property
    def replaced_by_pattern(self) -> list[str]:
        return [flag.name for flag in self._opdef.flags if flag.extra.get("nb-replace")]

    def set_default(self, name: str, value: Any) -> None:
        self._opdef.get_flagdef(name).default = value
        self._opdef.set_flag_value(name, value)

    def undeclare(self, names: Iterable[str]) -> None:
        unwanted = set(names)
        self._opdef.flags = [flag for flag in self._opdef.flags if flag.name not in unwanted]

    def coerce(self, flags: Flags) -> None:
        """Gives the values the types that their flags declare."""
        try:
            op_util._apply_coerce_flag_vals(self._opdef.flags, False, flags)
        except op_util.InvalidFlagValue as error:
            run_impl._invalid_flag_value_error(error)

    def copy_no_source(self) -> None:
        self._opdef.sourcecode = guildfile._init_sourcecode(False, self._opdef.guildfile)

    def source_of(self, module: str) -> Path | None:
        try:
            paths = [str(self.project_dir), *op_util.opdef_model_paths(self._opdef)]
            return Path(python_util.find_module(module, paths)[1])
        except ImportError:
            return None

    @property
    def is_guild_import(self) -> bool:
        """Whether its flags are those that Guild found in a script with no guild.yml."""
        is_script = not self.is_from_guildfile and self._opdef.modeldef.name != models.NAME
        return is_script and bool(self._opdef.flags)

    def globals_of(self, script: Path) -> set[str]:
        return set(python_util.Script(str(script)).params)

    @property
    def flag_attributes(self) -> FlagAttributes:
        return FlagAttributes(op_util._op_cmd_flags(self._opdef), self.dest)

    def mend_switch(self, name: str, options: dict[bool, str]) -> None:
        """`options` names the switch for each value, as in `{True: "--x", False: "--no-x"}`."""
        flag = self._opdef.get_flagdef(name)
        if flag.arg_name or flag.arg_encoding:
            return
        if flag.arg_switch is None and len(options) == 1:
            (flag.arg_switch,) = options
        if len(options) == 2 and isinstance(flag.arg_switch, bool):
            flag.arg_name = options[flag.arg_switch].removeprefix("--")

    def mend_click_defaults(self) -> None:
        """Guild mistakes click's `UNSET` for a default, and a default list for a grid."""
        if self.dest != "args:click":
            return
        for flag in self._opdef.flags:
            if flag.default == "Sentinel.UNSET" and flag.arg_switch is not None:
                flag.default, flag.arg_switch = False, True
            elif flag.default == "Sentinel.UNSET" or (
                self.is_guild_import and isinstance(flag.default, list)
            ):
                flag.default = None

    def mend_list(self, name: str) -> None:
        flag = self._opdef.get_flagdef(name)
        flag.arg_split = flag.arg_split or True

    def keep_lists_whole(self) -> None:
        """Guild would spread the list of a variable over several arguments."""
        for flag in self._opdef.flags:
            if flag.name in self.extras.optional:
                flag.arg_split = None

    def join(self, name: str, items: list[Any]) -> Any:
        """A list as one value. Guild holds it as text, where it splits the flag again."""
        flag = self._opdef.get_flagdef(name)
        if not (flag and flag.arg_split):
            return items
        if self.sets_globals or isinstance(flag.arg_split, str):
            return flag_util.join_splittable_flag_vals(items, flag.arg_split)
        if not items:
            raise UsageError(f"{name} has an empty list, which Guild would leave out. Drop it.")
        return shlex.join(map(str, items))
