"""Python Fire, which reads each value as a Python literal if it is one."""

import math
import re
from typing import Any

from guild_raytune.flags.parsers.base import FlagParser


class Fire(FlagParser):
    name = title = "fire"
    used_name = r"fire\.Fire"
    lists = None
    unknown_flag = "Could not consume arg"

    def text(self, value: Any) -> str:
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError("would read this number as text")
        is_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z/][\w/]*", value, re.ASCII)
        return value if is_word and value not in ("True", "False", "None") else repr(value)
