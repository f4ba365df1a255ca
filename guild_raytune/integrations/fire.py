"""Python Fire, which would train a whole trial before it complained of a flag."""

import inspect
import os
import re
from typing import Any

from guild_raytune.compat import patching


def _refuse_before_training(core: Any) -> None:
    """Fire first calls the function, with its defaults, and only then complains of a flag."""

    def make_parser(fires_own: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        parse = fires_own(function, *args, **kwargs)

        def parse_all(arguments: list[str]) -> Any:
            parsed = parse(arguments)
            first = next(iter(parsed[2]), "")  # of those that are left over
            variable = re.sub(r"\W", "_", first.partition("=")[0].removeprefix("--").upper())
            is_our_flag = first.startswith("--") and f"FLAG_{variable}" in os.environ
            if is_our_flag and inspect.isroutine(function):
                raise core.FireError("Could not consume arg:", first)
            return parsed

        return parse_all

    patching.wrap(core, "_MakeParseFn", make_parser)


HOOKS = {"fire.core": _refuse_before_training}
