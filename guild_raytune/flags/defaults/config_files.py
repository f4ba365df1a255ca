"""Finds the config files that a script reads, and their values."""

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path

from guild_raytune.core.errors import UsageError
from guild_raytune.core.source import keyword
from guild_raytune.core.values import Flags
from guild_raytune.flags import config_file
from guild_raytune.flags.config_file import SUFFIXES
from guild_raytune.flags.defaults import default
from guild_raytune.flags.defaults.code import Code
from guild_raytune.flags.defaults.default import Defaults

_LARGEST = 1 << 20  # bytes; a larger file holds data
_SETTINGS = re.compile(r"conf|cfg|param|setting|hyp|recipe|^(c|opts?|options|ya?ml|toml)$", re.I)
_OTHER_USE = re.compile(
    r"(?i)(?<![a-z])(out|save|log(?!i[st])|wandb|deepspeed|fsdp|ds|token|vocab|pyproject)"
)
_WRITING = {"w", "wb", "wt", "w+", "a", "x"}
_READERS = r"\w*(?i:open|load|read|parse|from_|config)\w*"


def read(path: Path) -> Defaults:
    """Empty if it is no config file, or cannot be read."""
    if not (os.path.isfile(path) and path.stat().st_size < _LARGEST):
        return {}
    try:
        return {name: default.of(value) for name, value in config_file.read(path).values().items()}
    except UsageError:
        return {}


def named_by_flags(flags: Flags) -> list[str]:
    names = (name for name in flags if _SETTINGS.search(name) and not _OTHER_USE.search(name))
    return [flags[name] for name in names if is_config(flags[name])]


def named_in(code: Code) -> Iterator[str]:
    """The files of settings that the source hands to a function which reads."""
    calls = code.calls(_READERS)
    text = b"".join(module.text for module in set(map(code.module, calls))).decode(errors="replace")
    for call in calls:
        if _WRITING & {str(code.value(keyword(call, "mode", at))) for at in (0, 1)}:
            continue
        parts = [*call.args, *(each.value for each in call.keywords)]
        parts += [call.func.value] if isinstance(call.func, ast.Attribute) else []
        for name in filter(is_config, map(code.value, parts)):
            if not _OTHER_USE.search(Path(name).name) and _holds_settings(code.root, name, text):
                yield name


def _holds_settings(root: Path, name: str, source: str) -> bool:
    """Labels and vocabularies hold numbers too, but the source does not name their keys."""
    keys = {key.rpartition(".")[2] for key in read(root / name) if not key[:1].isdigit()}
    return bool(_SETTINGS.search(name) or keys & set(re.findall(r"""['".]([A-Za-z]\w+)""", source)))


def is_config(value: object) -> bool:
    return isinstance(value, str) and value.lower().endswith(SUFFIXES)
