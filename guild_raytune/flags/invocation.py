"""The arguments, variables and files with which a run of the user's operation starts.

A trial and its lone re-run both get theirs from here, so the two cannot differ.
"""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from guild_raytune.compat.guild.operation import FLAG_ARGS, Operation
from guild_raytune.compat.guild.runs import Run
from guild_raytune.core.files import write_whole
from guild_raytune.core.values import Flags
from guild_raytune.core.variables import Variables
from guild_raytune.flags import command_line, outputs, wandb_agent
from guild_raytune.flags.config_file import ConfigFile
from guild_raytune.flags.outputs import SharedOutput
from guild_raytune.flags.passing import COMMAND_FLAG, GLOBALS, OPTION_STYLES, SWEEP, Passing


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
        args, env = self._command(flags, run)
        return args, env | self.wandb_variables(run)

    def _command(self, flags: Flags, run: Run) -> tuple[list[str], dict[str, str]]:
        passing = self.passing
        if not passing.style:
            return self._operation.command(flags, run)
        arguments = [*passing.leading, *self._arguments(self.passed(flags))]
        args, env = self._operation.command(flags, run, arguments)
        if passing.is_command:
            args = command_line.fill(flags[COMMAND_FLAG], lambda n: passing.text(n, flags[n]))
            args += arguments
        if passing.style == SWEEP:
            args = wandb_agent.with_arguments(args, passing.wandb_config(flags))
        return args, env | self.variables(flags)

    def started(self, args: list[str], env: Mapping[str, str]) -> list[str]:
        """A sweep's variables are filled in last, so that no run stores their values."""
        return wandb_agent.with_variables(args, env) if self.passing.style == SWEEP else args

    def wandb_variables(self, run: Run) -> dict[str, str]:
        if not self.passing.wandb:
            return {}
        path = run.dir / wandb_agent.CONFIG_FILE
        return self.passing.agent.variables | {wandb_agent.CONFIG_VARIABLE: str(path)}

    def passed(self, flags: Flags) -> Flags:
        referred = {n for arg in self._operation.template for n in re.findall(r"\$\{(.+?)\}", arg)}
        has_marker = FLAG_ARGS in self._operation.template
        placed = set() if has_marker else referred
        is_skipped = self._operation.flag_attributes.is_skipped
        kept = {n: v for n, v in flags.items() if not (n in placed or is_skipped(n))}
        return self.passing.passed(kept)

    def _arguments(self, flags: Flags) -> Iterator[str]:
        passing, guild = self.passing, self._operation.flag_attributes
        for name in sorted(flags, key=passing.parser.order):
            value = flags[name]
            if passing.style == GLOBALS and value is None:
                yield from (f"--{guild.argument_name(name)}", "null")
            elif passing.style == GLOBALS:
                yield from guild.arguments(name, value)
            elif passing.style in OPTION_STYLES and guild.has_own_form(name):
                yield from passing.in_style(guild.arguments(name, value))
            else:
                yield from passing.arguments(guild.argument_name(name), value)

    def variables(self, flags: Flags) -> dict[str, str]:
        return self.passing.variables(self.passed(flags)) if self.passing.style == "env" else {}

    def write_files(self, flags: Flags, run: Run) -> None:
        """Makes the run's links, and the files that hold its flags."""
        for name, target in self.passing.links.items():
            if not (path := run.dir / name).is_symlink() and not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.symlink_to(target)
        if self.passing.wandb:
            settings = self.passing.wandb_config(flags)
            write_whole(run.dir / wandb_agent.CONFIG_FILE, wandb_agent.config_text(settings))
            if self.passing.style == SWEEP:
                write_whole(run.dir / wandb_agent.JSON_FILE, json.dumps(settings))
        if config := self.passing.config_file:
            path = Path(run.dir, self._operation.source_dest, config)
            settings = self.passing.for_config(self.passed(flags))
            write_whole(path, ConfigFile(path).with_flags(settings))
        if source := self.passing.source:
            path = Path(run.dir, self._operation.source_dest, source)
            text = Variables(path).with_flags(self.passing.written(flags))
            with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as new:
                new.write(text)
            shutil.copymode(path, new.name)
            os.replace(new.name, path)  # and so never writes through a link, into the project
