"""jsonargparse, and LightningCLI, which is built on it. They read each value as YAML."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from guild_raytune.core.source import Module, keyword, literal
from guild_raytune.flags.parsers import argparse
from guild_raytune.flags.parsers.base import Declared, FlagParser

_SUBCOMMANDS = {"fit", "validate", "test", "predict"}


class Jsonargparse(FlagParser):
    name = title = "jsonargparse"
    used_name = r".*(\.LightningCLI|\.auto_cli|jsonargparse\.(CLI|ArgumentParser))"
    words: ClassVar = {True: "true", False: "false", None: "null"}
    lists = None
    unknown_flag = r"unrecognized arguments|does not accept|is not (?:accepted|expected)"

    def declarations(self, module: Module) -> Iterator[tuple[str, Declared]]:
        yield from super().declarations(module)
        for option, declared in argparse.Argparse().declarations(module):
            if declared.on != [option, "1"]:  # its own `type=bool` reads words
                yield option, declared

    def leading_arguments(self, module: Module, given: Sequence[str]) -> list[str]:
        """A LightningCLI that runs needs a subcommand, and the one to tune is `fit`."""
        is_cli = any(name.endswith(".LightningCLI") for name in module.names)
        calls = module.calls("CLI")
        runs = not any(literal(keyword(call, "run")) is False for call in calls)
        return ["fit"] if is_cli and runs and _SUBCOMMANDS.isdisjoint(given) else []

    def order(self, name: str) -> Any:
        """A later argument overrides an earlier one, and a config file sets many."""
        return name != "config", name
