"""Abseil's flags."""

import ast
from collections.abc import Iterator
from typing import Any

from guild_raytune.core.source import Module, keyword, literal
from guild_raytune.flags.parsers.base import Declared, FlagParser, kind_of

_KINDS = {"DEFINE_float": "float", "DEFINE_integer": "int"}


class Absl(FlagParser):
    name = title = "absl"
    used_name = r"absl\.(flags\.DEFINE|app\.run).*"
    lists = "commas"
    unknown_flag = "Unknown command line flag"

    def declarations(self, module: Module) -> Iterator[tuple[str, Declared]]:
        for call in (node for node in module.nodes if isinstance(node, ast.Call)):
            function = module.full_name(call.func).rpartition(".")[2]
            name = literal(keyword(call, "name", 0))
            if function.startswith("DEFINE_") and isinstance(name, str):
                kind = kind_of(None, keyword(call, "default", 1))
                if kind != "NoneType":
                    kind = _KINDS.get(function, kind)
                lists = "repeated" if function.startswith("DEFINE_multi") else None
                yield name, Declared(f"--{name}", lists=lists, kind=kind)

    def arguments(self, name: str, value: Any, declared: Declared) -> list[str]:
        if isinstance(value, bool):  # it would take a separate `false` for a positional argument
            return [f"{self.option(name, declared)}={self.text(value)}"]
        return super().arguments(name, value, declared)
