"""How an operation's flags are passed. It is stored with the operation: see docs/run-format.md."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from guild_raytune.core.errors import UsageError
from guild_raytune.core.values import Flags
from guild_raytune.flags import argv_reader, command_line, parsers
from guild_raytune.flags.parsers import base
from guild_raytune.flags.parsers.base import Declared, FlagParser
from guild_raytune.flags.wandb_agent import CONFIG_FILE, JSON_FILE, Agent
from guild_raytune.resources import environment

COMMAND_FLAG = "cmd"
GLOBALS = "globals"  # Guild's own way for a script's variables, but with null among the values
SWEEP = "sweep"  # by the macros in `cmd`
OPTION_STYLES = ("args", "equals")


@dataclass(frozen=True)
class Passing:
    style: str | None = None  # a value of `pass-as`, GLOBALS or SWEEP; None leaves it to Guild
    library: str | None = None  # the name of a FlagParser
    declared: dict[str, dict[str, Any]] = field(default_factory=dict)  # each a `Declared`
    leading: list[str] = field(default_factory=list)  # arguments that come before the flags
    optional: list[str] = field(default_factory=list)  # flags for which null means "not given"
    is_command: bool = False  # the flag `cmd` holds the command
    links: dict[str, str] = field(default_factory=dict)  # within a run, and where each leads
    outputs: dict[str, dict[str, Any]] = field(default_factory=dict)  # each flag's `SharedOutput`
    source: str | None = None  # a script or notebook, in whose copy some flags are written
    in_source: list[str] = field(default_factory=list)  # the names that can be written there
    beside_config: list[str] = field(default_factory=list)  # the script's options that it lacks
    wandb: dict[str, Any] = field(default_factory=dict)  # an `Agent`, if flags go to wandb.config

    @property
    def agent(self) -> Agent:
        return Agent(**self.wandb)

    @property
    def wandb_files(self) -> list[str]:
        if self.style == SWEEP:
            return [CONFIG_FILE, JSON_FILE]
        return [CONFIG_FILE] if self.wandb else []

    @property
    def parser(self) -> FlagParser:
        return argv_reader.PARSERS.get(self.library or "") or parsers.named(self.library)

    @property
    def config_file(self) -> str | None:
        kind, _, name = (self.style or "").partition(":")
        return name if kind == "config" else None

    def declaration(self, name: str) -> Declared:
        """If `model.lr` is not declared, it takes the type of `lr`."""
        if (whole := base.key(name)) in self.declared:
            return Declared(**self.declared[whole])
        last = Declared(**self.declared.get(whole.rpartition(".")[2], {}))
        return Declared(kind=last.kind)

    def for_flags(self, names: Iterable[str]) -> "Passing":
        """With only the declarations that those flags need."""
        keys = {part for key in map(base.key, names) for part in (key, key.rpartition(".")[2])}
        return replace(self, declared={key: d for key, d in self.declared.items() if key in keys})

    def passed(self, flags: Flags) -> Flags:
        """Those that go by `pass-as`."""
        others = {*self.in_source, *self.agent.alone}
        return {n: v for n, v in self._for_script(flags).items() if n not in others}

    def wandb_config(self, flags: Flags) -> Flags:
        agent, kept = self.agent, self._for_script(flags).items()
        return agent.config({n: v for n, v in kept if n in agent.keys or self.style == SWEEP})

    def for_config(self, passed: Flags) -> Flags:
        return {name: value for name, value in passed.items() if name not in self.beside_config}

    def written(self, flags: Flags) -> Flags:
        """Those that go into the run's copy of `source`."""
        return {n: v for n, v in self._for_script(flags).items() if n in self.in_source}

    def _for_script(self, flags: Flags) -> Flags:
        """All but `cmd`, its placeholders and what is not given."""
        left_out = {name for name in self.optional if flags.get(name) is None}
        if self.is_command:
            left_out |= {COMMAND_FLAG, *command_line.placed(flags[COMMAND_FLAG], flags)}
        return {name: value for name, value in flags.items() if name not in left_out}

    def arguments(self, name: str, value: Any) -> list[str]:
        declared = self.declaration(name)
        value = self.parser.typed(value, declared)
        if self.style == "overrides":
            return [f"{name}={self.text(name, value)}"]
        if self.style not in OPTION_STYLES and name not in self.beside_config:
            return []
        if self.style == "equals" and isinstance(value, list) and not self.library:
            value = self.text(name, value)
        try:
            return self.in_style(self.parser.arguments(name, value, declared))
        except ValueError as problem:
            raise self._refusal(name, value, problem) from None

    def in_style(self, arguments: list[str]) -> list[str]:
        """Under `equals`, joins an option to its value. One with several values stays apart."""
        options, values = arguments[::2], arguments[1::2]
        if self.style != "equals" or len(options) != len(values) or len(set(options)) != 1:
            return arguments
        if "=" in options[0]:
            return arguments
        return [f"{options[0]}={value}" for value in values]

    def text(self, name: str, value: Any) -> str:
        if value is None and self.style == "overrides" and not self.library:
            return "null"
        try:
            return self.parser.text(value)
        except ValueError as problem:
            raise self._refusal(name, value, problem) from None

    def _refusal(self, name: str, value: Any, problem: ValueError) -> UsageError:
        flag = f"{name}={'null' if value is None else value}"
        return UsageError(
            f"{flag} cannot be passed, since {self.parser.title} {problem}. Drop that value."
        )

    def variables(self, flags: Flags) -> dict[str, str]:
        """Each under its own name, and in capitals: `opt.lr` is also OPT_LR."""
        env: dict[str, str] = {}
        for name, value in flags.items():
            capitals = re.sub(r"\W", "_", name).upper()
            if capitals in environment.OF_THE_MACHINE:
                raise UsageError(
                    f"with pass-as=env, the flag {name} would set {capitals}. Rename it."
                )
            env |= dict.fromkeys([name, capitals], self.text(name, value))
        return env

    def describe(self) -> str | None:
        """For the console."""
        reader = f", as {self.parser.title} reads them" if self.library else ""
        if self.style == SWEEP:
            return "Flags are passed as a W&B agent passes them"
        if self.agent.alone:
            return f"Flags are set in wandb.config, such as {self.agent.alone[0]}"
        if self.config_file:
            return f"Flags are set in each trial's own copy of {self.config_file}"
        forms = {
            "args": "--key value",
            "equals": "--key=value",
            "overrides": "key=value",
            "env": "environment variables",
        }
        return f"Flags are passed as {forms[self.style]}{reader}" if self.style in forms else None
