"""The arguments, variables and files with which a run of the user's operation starts.

A trial and its lone re-run both get theirs from here, so the two cannot differ.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from guild_raytune.compat.guild.operation import FLAG_ARGS, Operation
from guild_raytune.compat.guild.runs import Run
from guild_raytune.core.errors import UsageError
from guild_raytune.core.files import write_whole
from guild_raytune.core.values import Flags
from guild_raytune.flags import command_line, outputs
from guild_raytune.flags.config_file import ConfigFile
from guild_raytune.flags.outputs import SharedOutput
from guild_raytune.flags.passing import COMMAND_FLAG, GLOBALS, Passing
from guild_raytune.resources import environment


class Invocation:
    def __init__(self, operation: Operation) -> None:
        self._operation, self.passing = operation, Passing(**operation.passing)
        self.outputs = {name: SharedOutput(**each) for name, each in self.passing.outputs.items()}

    def with_own_outputs(self, flags: Flags, run: Run, is_trial: bool = True) -> Flags:
        """A lone run moves only the output that would go into a trial's folder."""
        moved = {
            name: output.value_for(run.short_id)
            for name, output in self.outputs.items()
            if name in flags and (is_trial or output.holds(flags[name]))
        }
        return flags | moved

    def output_folders(self, flags: Flags, run: Run) -> dict[str, bool]:
        """The run's own folders outside it, each with whether we are to make it."""
        folders = {}
        for name, output in self.outputs.items():
            if flags.get(name) == output.value_for(run.short_id):
                folder = os.path.join(output.folder, run.short_id)
                folders[str(outputs.outside(folder, self.passing.links, run.dir))] = output.is_made
        return folders

    def command(self, flags: Flags, run: Run) -> tuple[list[str], dict[str, str]]:
        """The arguments, and the variables to add to the user's."""
        passing = self.passing
        if not passing.style:
            return self._operation.command(flags, run)
        arguments = [*passing.leading, *self._arguments(self.passed(flags))]
        args, env = self._operation.command(flags, run, arguments)
        if passing.is_command:
            words = command_line.split(flags[COMMAND_FLAG])
            args = [
                *command_line.fill(words, lambda name: text(passing, name, flags[name])),
                *arguments,
            ]
        return args, env | self.variables(flags)

    def passed(self, flags: Flags) -> Flags:
        referred = {n for arg in self._operation.template for n in re.findall(r"\$\{(.+?)\}", arg)}
        has_marker = FLAG_ARGS in self._operation.template
        placed = set() if has_marker else referred
        is_skipped = self._operation.flag_attributes.is_skipped
        kept = {n: v for n, v in flags.items() if not (n in placed or is_skipped(n))}
        return passed(self.passing, kept)

    def _arguments(self, flags: Flags) -> Iterator[str]:
        passing, guild = self.passing, self._operation.flag_attributes
        for name in sorted(flags, key=passing.parser.order):
            value = flags[name]
            if passing.style == GLOBALS and value is None:
                yield from (f"--{guild.argument_name(name)}", "null")
            elif passing.style == GLOBALS or (passing.style == "args" and guild.has_own_form(name)):
                yield from guild.arguments(name, value)
            else:
                yield from arguments(passing, guild.argument_name(name), value)

    def variables(self, flags: Flags) -> dict[str, str]:
        return variables(self.passing, self.passed(flags)) if self.passing.style == "env" else {}

    def write_files(self, flags: Flags, run: Run) -> None:
        """Makes the run's links, and its own copy of the config file."""
        for name, target in self.passing.links.items():
            if not (path := run.dir / name).is_symlink() and not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.symlink_to(target)
        if config := self.passing.config_file:
            path = Path(run.dir, self._operation.source_dest, config)
            write_whole(path, ConfigFile(path).with_flags(self.passed(flags)))


def passed(passing: Passing, flags: Flags) -> Flags:
    """Those that go by `pass-as`: all but the command, its placeholders and what is not given."""
    placed = set[str]()
    if passing.is_command:
        placed = {
            COMMAND_FLAG,
            *command_line.placed(command_line.split(flags[COMMAND_FLAG]), flags),
        }
    unset = {name for name in passing.optional if flags.get(name) is None}
    return {name: value for name, value in flags.items() if name not in placed | unset}


def arguments(passing: Passing, name: str, value: Any) -> list[str]:
    if passing.style == "overrides":
        return [f"{name}={text(passing, name, value)}"]
    if passing.style != "args":
        return []
    try:
        return passing.parser.arguments(name, value, passing.declaration(name))
    except ValueError as problem:
        raise _refusal(passing, name, value, problem) from None


def text(passing: Passing, name: str, value: Any) -> str:
    if value is None and passing.style == "overrides" and not passing.library:
        return "null"
    try:
        return passing.parser.text(value)
    except ValueError as problem:
        raise _refusal(passing, name, value, problem) from None


def variables(passing: Passing, flags: Flags) -> dict[str, str]:
    """Each under its own name, and in capitals: `opt.lr` is also OPT_LR."""
    env: dict[str, str] = {}
    for name, value in flags.items():
        capitals = re.sub(r"\W", "_", name).upper()
        if capitals in environment.OF_THE_MACHINE:
            raise UsageError(f"with pass-as=env, the flag {name} would set {capitals}. Rename it.")
        env |= dict.fromkeys([name, capitals], text(passing, name, value))
    return env


def _refusal(passing: Passing, name: str, value: Any, problem: ValueError) -> UsageError:
    shown = "null" if value is None else value
    return UsageError(
        f"{name}={shown} cannot be passed, since {passing.parser.title} {problem}. Drop that value."
    )
