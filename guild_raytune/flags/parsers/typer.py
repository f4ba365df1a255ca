"""typer, whose options are a function's parameters, with dashes for underscores."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from guild_raytune.core.source import Module, keyword, literal, strings
from guild_raytune.flags.parsers.base import Declared, FlagParser, kind_of
from guild_raytune.flags.parsers.click import switch


class Typer(FlagParser):
    name = title = "typer"
    used_name = r"typer\.(run|Typer)"
    lists = "repeated"
    unknown_flag = "No such option"

    def declarations(self, module: Module) -> Iterator[tuple[str, Declared]]:
        for name, annotation, default in module.parameters():
            nodes = (node for part in (annotation, default) if part for node in ast.walk(part))
            call = next((n for n in nodes if isinstance(n, ast.Call) and _is_option(n)), None)
            if call and call is default:
                default = keyword(call, "default", 0)
            texts = strings(call) if call else []
            names = next((text for text in texts if text.startswith("--")), None)
            written = ast.unparse(annotation).lower() if annotation else ""
            lists = "spread" if "tuple[" in written else None
            declared = Declared(names, lists=lists, kind=kind_of(annotation, default))
            if names and "bool" in written:
                declared = switch(names, literal(default) is True)
                declared = replace(declared, on=[declared.option or names])
            yield name, declared
            if declared.option:
                yield declared.option, declared

    def option(self, name: str, declared: Declared) -> str:
        return declared.option or f"--{name.lower().replace('_', '-')}"

    def arguments(self, name: str, value: Any, declared: Declared) -> list[str]:
        if isinstance(value, bool) and declared.on is None:
            option = self.option(name, declared)
            return [option if value else f"--no-{option[2:]}"]
        return super().arguments(name, value, declared)


def _is_option(call: ast.Call) -> bool:
    return ast.unparse(call.func).endswith("Option")
