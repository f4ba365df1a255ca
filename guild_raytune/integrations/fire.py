"""Python Fire, which reads each value as a Python literal if it is one."""

import inspect
import math
import os
import re
from typing import Any

from guild_raytune.compat import patching
from guild_raytune.core.flag_parser import FlagParser
from guild_raytune.core.source import Module


class Fire(FlagParser):
    name = title = "fire"
    priority = 3
    lists = None
    unknown_flag = "Could not consume arg"

    def is_used_by(self, module: Module) -> bool:
        return "fire.Fire" in module.names

    def text(self, value: Any) -> str:
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError("would read this number as text")
        is_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z/][\w/]*", value, re.ASCII)
        return value if is_word and value not in ("True", "False", "None") else repr(value)


def _refuse_before_training(core: Any) -> None:
    """Fire first calls the function, with its defaults, and only then complains of a flag."""

    def make_parser(fires_own: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        parse = fires_own(function, *args, **kwargs)

        def parse_all(arguments: list[str]) -> Any:
            parsed = parse(arguments)
            first = next(iter(parsed[2]), "")  # of those that are left over
            variable = re.sub(r"\W", "_", first.partition("=")[0].removeprefix("--").upper())
            if (
                inspect.isroutine(function)
                and first[:2] == "--"
                and f"FLAG_{variable}" in os.environ
            ):
                raise core.FireError("Could not consume arg:", first)
            return parsed

        return parse_all

    patching.wrap(core, "_MakeParseFn", make_parser)


FLAG_PARSER = Fire()
HOOKS = {"fire.core": _refuse_before_training}
