"""tyro, whose options are a function's parameters or a dataclass's fields."""

import ast
from collections.abc import Iterator
from typing import Any, ClassVar

from guild_raytune.core.source import Module
from guild_raytune.flags.parsers.base import Declared, FlagParser, kind_of


class Tyro(FlagParser):
    name = title = "tyro"
    used_name = r"tyro\.cli"
    words: ClassVar = {True: "True", False: "False", None: "None"}
    unknown_flag = "Unrecognized (?:option|argument)"

    def declarations(self, module: Module) -> Iterator[tuple[str, Declared]]:
        """A plain `bool` with a default is a switch. Any other takes the word True or False."""
        has_switches = b"FlagConversionOff" not in module.text
        for name, annotation, default in module.parameters():
            kind = kind_of(annotation, default)
            is_plain = not annotation or ast.unparse(annotation) == "bool"
            takes_word = kind == "bool" and not (has_switches and default and is_plain)
            yield name, Declared(kind="word" if takes_word else kind)

    def arguments(self, name: str, value: Any, declared: Declared) -> list[str]:
        if isinstance(value, bool) and declared.kind in ("bool", None):
            parent, dot, field = name.rpartition(".")
            return [f"--{name}" if value else f"--{parent}{dot}no-{field}".replace("_", "-")]
        return super().arguments(name, value, declared)
