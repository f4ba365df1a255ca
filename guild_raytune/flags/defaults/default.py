"""What is known of one flag before any run."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from guild_raytune.flags.parsers.base import key

Limits = tuple[float | None, float | None]

KINDS = ("float", "int", "bool", "str")
_WORDS = {"true": True, "yes": True, "false": False, "no": False}


@dataclass(frozen=True)
class Default:
    value: Any  # what the script trains with if the flag is not given; None if that is unknown
    help: str = ""
    kind: str | None = None  # one of KINDS, by its declared type or else by its value
    is_inherited: bool = False  # a library declares it, and not the project
    aliases: tuple[str, ...] = field(default=(), compare=False)  # its other names
    limits: Limits = field(default=(None, None), compare=False)  # that its parser enforces

    def with_value(self, value: Any) -> "Default":
        """The value takes the flag's type, as it would in the script."""
        if self.kind == "int" and type(value) is float and not value.is_integer():
            return replace(self, value=value, kind="float")
        if self.kind in ("float", "int") and type(value) in (str, int, float):
            with contextlib.suppress(ValueError, OverflowError):
                return replace(self, value=float(value) if self.kind == "float" else int(value))
            value = None
        own = type(value).__name__
        return replace(self, value=value, kind=self.kind or (own if own in KINDS else None))

    def with_limits(self, least: Any, most: Any) -> "Default":
        low, high = (each if type(each) in (int, float) else None for each in (least, most))
        return replace(self, limits=(low, high))

    def with_text(self, text: str) -> "Default":
        """For a value that is written on a command line."""
        if self.kind != "str":
            for read in (int, float, lambda word: _WORDS[word.lower()]):
                with contextlib.suppress(ValueError, KeyError):
                    return self.with_value(read(text))
        return self.with_value(text)


Defaults = dict[str, Default]


def of(value: Any, help_text: Any = "", kind: str | None = None) -> Default:
    text = " ".join(help_text.split()) if isinstance(help_text, str) else ""
    return Default(None, text, kind).with_value(value)


def values(defaults: Defaults) -> dict[str, Any]:
    return {name: each.value for name, each in defaults.items()}


def without(defaults: Defaults, names: Iterable[str]) -> Defaults:
    unwanted = {name_in(defaults, name) for name in names}
    return {name: each for name, each in defaults.items() if name not in unwanted}


def name_in(defaults: Defaults, spelling: str) -> str | None:
    """The name under which `defaults` holds a flag, such as `batch-size` for `--batch_size`."""
    names = {key(alias): name for name, each in defaults.items() for alias in each.aliases}
    names |= {key(name): name for name in defaults}
    return spelling if spelling in defaults else names.get(key(spelling))
