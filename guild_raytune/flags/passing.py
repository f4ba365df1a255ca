"""What is stored with an operation about how its runs start. docs/run-format.md describes it."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from guild_raytune.flags import parsers
from guild_raytune.flags.parsers import base
from guild_raytune.flags.parsers.base import Declared, FlagParser

COMMAND_FLAG = "cmd"
GLOBALS = "globals"  # Guild's own way for a script's variables, but with null among the values


@dataclass(frozen=True)
class Passing:
    style: str | None = None  # a value of `pass-as`, or GLOBALS; None leaves the flags to Guild
    library: str | None = None  # the name of a FlagParser
    declared: dict[str, dict[str, Any]] = field(default_factory=dict)  # each a `Declared`
    leading: list[str] = field(default_factory=list)  # arguments that come before the flags
    optional: list[str] = field(default_factory=list)  # flags for which null means "not given"
    is_command: bool = False  # the flag `cmd` holds the command
    links: dict[str, str] = field(default_factory=dict)  # within a run, and where each leads
    outputs: dict[str, dict[str, Any]] = field(default_factory=dict)  # each flag's `SharedOutput`

    def as_data(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def parser(self) -> FlagParser:
        return parsers.named(self.library)

    @property
    def config_file(self) -> str | None:
        kind, _, name = (self.style or "").partition(":")
        return name if kind == "config" else None

    def declaration(self, name: str) -> Declared:
        """If `model.lr` is not declared, it takes the type and the default of `lr`."""
        if (whole := base.key(name)) in self.declared:
            return Declared(**self.declared[whole])
        last = Declared(**self.declared.get(whole.rpartition(".")[2], {}))
        return Declared(kind=last.kind, default=last.default)

    def for_flags(self, names: Iterable[str]) -> "Passing":
        """With only the declarations that those flags need."""
        keys = {part for key in map(base.key, names) for part in (key, key.rpartition(".")[2])}
        return replace(self, declared={key: d for key, d in self.declared.items() if key in keys})

    def describe(self) -> str | None:
        """For the console."""
        reader = f", as {self.parser.title} reads them" if self.library else ""
        if self.config_file:
            return f"Flags are set in each trial's own copy of {self.config_file}"
        forms = {"args": "--key value", "overrides": "key=value", "env": "environment variables"}
        return f"Flags are passed as {forms[self.style]}{reader}" if self.style in forms else None
