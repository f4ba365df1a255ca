"""How a library that parses command lines wants its flags written."""

import ast
import decimal
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from guild_raytune.core.source import Module, literal


@dataclass(frozen=True)
class Declared:
    """What a script's source says of one of its options. Any part may be unknown."""

    option: str | None = None  # such as `--batch-size`
    on: list[str] | None = None  # for a switch, the arguments that turn it on
    off: list[str] | None = None
    lists: str | None = None  # `spread`, `repeated` or `commas`
    kind: str | None = None  # the type of its default: `float`, `int`, `NoneType` and so on
    keeps_default: bool = False  # whether its default, passed as text, arrives as it is
    default: float | str | None = None  # unused, but stored runs have it

    @property
    def is_switch(self) -> bool:
        return self.on is not None or self.off is not None

    @property
    def takes_word(self) -> bool:
        """Whether it is a boolean that a function of the script's reads."""
        return bool(self.on and self.on[-1].lower() == "true")


def key(name: str) -> str:
    """The same for `--batch-size` and `batch_size`."""
    return name.lstrip("-+").replace("-", "_")


class FlagParser:
    """This base writes `--key value`, for a program of which nothing is known."""

    name = "args"  # as stored runs name it
    title = "the command"
    style = "args"  # as `pass-as` names it
    used_name: str  # a pattern for the full names by which a script uses the library
    is_imported_by_guild = False
    words: ClassVar[dict[bool | None, str]] = {True: "true", False: "false"}
    lists: str | None = "spread"  # or None, if a list is one argument
    unknown_flag = (
        r"(?:unrecogni[sz]ed|unknown|illegal|invalid) (?:argument|option|flag|config key)"
    )

    def is_used_by(self, module: Module) -> bool:
        return any(re.fullmatch(self.used_name, name) for name in module.names)

    def declarations(self, module: Module) -> Iterator[tuple[str, Declared]]:
        """By default, options are a function's parameters or a class's fields."""
        for name, annotation, default in module.parameters():
            yield name, Declared(kind=kind_of(annotation, default))

    def leading_arguments(self, module: Module, given: Sequence[str]) -> list[str]:
        """What the script needs before its flags, beyond the `given` arguments."""
        return []

    def config_folder(self, module: Module) -> str | None:
        """A folder that the script needs, relative to itself, which may lie outside the project."""
        return None

    def config_folder_arguments(self, copy: str, given: Sequence[str]) -> list[str]:
        """What makes the script take a copy of that folder."""
        return []

    def order(self, name: str) -> Any:
        return name

    def option(self, name: str, declared: Declared) -> str:
        return declared.option or f"--{name}"

    def typed(self, value: Any, declared: Declared) -> Any:
        """The value with the type that the script demands."""
        return value

    def arguments(self, name: str, value: Any, declared: Declared) -> list[str]:
        """Raises ValueError if the script cannot be given that value."""
        option, lists = self.option(name, declared), declared.lists or self.lists
        if isinstance(value, bool) and declared.is_switch:
            if (switch := declared.on if value else declared.off) is None:
                raise ValueError(f"has no option that turns {option} {'on' if value else 'off'}")
            return switch
        if value is None and declared.kind == "NoneType" and None not in self.words:
            return []
        if not isinstance(value, list) or not lists:
            return _pair(option, self.text(value))
        items = [self.text(item) for item in value]
        if lists == "commas" and not any("," in item for item in items):
            return _pair(option, ",".join(items))
        if lists == "repeated" and items:
            return [argument for item in items for argument in _pair(option, item)]
        if lists == "spread" and not any(re.match(r"-\D", item) for item in items):
            return [option, *items]
        raise ValueError("has no way to write this list")

    def text(self, value: Any) -> str:
        """One value as one argument."""
        if value is None or isinstance(value, bool):
            if value not in self.words:
                raise ValueError("has no way to write null")
            return self.words[value]
        if isinstance(value, float) and value < 0 and "e" in repr(value):
            return f"{decimal.Decimal(repr(value)):f}"  # argparse takes -1e-05 for an option
        return json.dumps(value) if isinstance(value, list | dict) else str(value)


def _pair(option: str, text: str) -> list[str]:
    return [f"{option}={text}"] if re.match(r"-(?![\d.]+$)", text) else [option, text]


def kind_of(annotation: ast.expr | None, default: ast.expr | None) -> str | None:
    """The name of an option's type, by its annotation or else by its default."""
    if isinstance(default, ast.Constant) and default.value is None:
        return "NoneType"
    written = ast.unparse(annotation) if annotation else ""
    if found := re.match(r"(?:\w+\.)?(?:Annotated\[|Optional\[)?(float|int|bool|str)\b", written):
        return found[1]
    value = literal(default)
    return None if value is None else type(value).__name__
