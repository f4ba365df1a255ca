"""Hydra, which takes `key=value` in a grammar of its own."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import yaml

from guild_raytune.core.source import Module, keyword, literal
from guild_raytune.core.values import flatten
from guild_raytune.flags.parsers.base import Declared, FlagParser

_KEYWORDS = ("true", "false", "null", "inf", "nan")


class Hydra(FlagParser):
    name, title, style = "hydra", "Hydra", "overrides"
    used_name = r"hydra\.main"
    words: ClassVar = {True: "true", False: "false", None: "null"}
    unknown_flag = r"Could not override '[^\n]*\n(?:To append|Did you mean)|is not in struct"

    def config_folder(self, module: Module) -> str | None:
        call = next(module.calls("hydra.main"), None)
        path = literal(keyword(call, "config_path", 0)) if call else None
        return path if isinstance(path, str) else None

    def declarations(self, module: Module) -> Iterator[tuple[str, Declared]]:
        """The values in its config files, and the fields of its structured configs."""
        yield from super().declarations(module)
        if not (folder := self.config_folder(module)):
            return
        for path in (module.path.parent / folder).rglob("*.y*ml"):
            try:
                config = yaml.safe_load(path.read_bytes())
            except (OSError, yaml.YAMLError):
                continue  # Hydra will say so
            if not isinstance(config, dict):
                continue
            for name, value in flatten(config, "."):
                is_real = re.fullmatch(r"\d+e-?\d+", str(value))  # which is text to PyYAML
                kind = "float" if is_real else type(value).__name__
                yield name.rpartition(".")[2], Declared(kind=kind)

    def config_folder_arguments(self, copy: str, given: Sequence[str]) -> list[str]:
        is_given = any(argument.startswith(("--config-path", "-cp")) for argument in given)
        return [] if is_given else [f"--config-path={copy}"]

    def text(self, value: Any) -> str:
        if isinstance(value, list):
            return f"[{','.join(map(self.text, value))}]"
        if isinstance(value, dict):
            return "{" + ",".join(f"{name}:{self.text(v)}" for name, v in value.items()) + "}"
        if not isinstance(value, str):
            return super().text(value)
        if re.fullmatch(r"[A-Za-z/][\w/.-]*", value, re.ASCII) and value.lower() not in _KEYWORDS:
            return value
        # Within quotes, a backslash is special only before a quote.
        escaped = re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + (m[2] and "\\'"), value)
        return f"'{escaped}'"
