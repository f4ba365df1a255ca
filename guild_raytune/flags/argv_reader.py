"""Finds code that reads `--key=value` or `key=value` from `sys.argv` by hand, with no library."""

import ast
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from guild_raytune.core.source import Module, all_strings, strings
from guild_raytune.core.variables import UNKNOWN, assignments, value_of
from guild_raytune.flags.parsers.base import Declared, FlagParser


class ByHand(FlagParser):
    """Such code often demands the type of the variable's default, so 0 for a real is `0.0`."""

    name, title = "by-hand", "the script"
    words: ClassVar = {True: "True", False: "False", None: "None"}
    lists = None

    def text(self, value: Any) -> str:
        return repr(value) if isinstance(value, list | dict | float) else super().text(value)

    def typed(self, value: Any, declared: Declared) -> Any:
        if declared.kind == "float" and type(value) is int:
            return float(value)
        if declared.kind == "int" and isinstance(value, float) and value.is_integer():
            return int(value)
        return str(value) if declared.kind == "str" and type(value) in (int, float) else value


class Evaluating(ByHand):
    """It reads a value as a Python literal if it is one, so the text `7` needs quotes."""

    name = "by-hand-evaluating"

    def text(self, value: Any) -> str:
        if isinstance(value, str) and _evaluated(value) != value:
            return repr(value)
        return super().text(value)


def _evaluated(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError):
        return text


PARSERS = {parser.name: parser for parser in (ByHand(), Evaluating())}


@dataclass(frozen=True)
class ArgvReader:
    path: Path
    parser: FlagParser
    style: str
    sets_globals: bool  # whether any of the script's variables can be set
    values: dict[str, Any]  # those variables, as the command leaves them

    def declarations(self) -> Iterator[tuple[str, Declared]]:
        for name, value in self.values.items():
            yield name, Declared(kind=None if value is UNKNOWN else type(value).__name__)


def find(root: Path, modules: list[Module], command: list[str]) -> ArgvReader | None:
    """In the first module, in a file that it executes, or in the modules that follow."""
    main = modules[0]
    own = [main, *_executed(root, main)]
    reader = next(filter(_splits_arguments, [*own, *modules[1:]]), None)
    if not reader:
        return None
    evaluates = not reader.names.isdisjoint({"eval", "ast.literal_eval"})
    has_dashes = re.search(rb"""['"]--?['"]|['"]--\w|\[2:\]""", reader.text)
    sets_globals = reader in own and not reader.names.isdisjoint({"globals", "exec"})
    values = _variables(main, reader) if sets_globals else {}
    return ArgvReader(
        reader.path,
        Evaluating() if evaluates else ByHand(),
        "equals" if has_dashes else "overrides",
        sets_globals,
        values | _overridden(root, main, command, values),
    )


def _splits_arguments(module: Module) -> bool:
    """Whether a loop over the arguments splits at `=`."""
    if "sys.argv" not in module.names:
        return False
    splits = {call for call in module.calls(".split", ".partition") if strings(call)[:1] == ["="]}
    for node in module.nodes:
        loops = [node] if isinstance(node, ast.For) else getattr(node, "generators", [])
        is_over_arguments = any("arg" in ast.unparse(loop.iter) for loop in loops)
        if is_over_arguments and not splits.isdisjoint(ast.walk(node)):
            return True
    return False


def _executed(root: Path, main: Module) -> Iterator[Module]:
    """As in `exec(open("configurator.py").read())`, however the path is put together."""
    if "exec" not in main.names:
        return
    for text in all_strings(main.tree):
        if re.fullmatch(r"[\w./-]+\.py", text):
            name = text.lstrip("/")
            paths = [root / name, main.path.parent / name, *root.glob(f"*/{name}")]
            yield from filter(None, map(Module.read, paths))


def _variables(main: Module, reader: Module) -> dict[str, Any]:
    """A variable that is assigned after the arguments are read cannot be set."""
    mark = "sys.argv" if reader is main else "exec"
    reads = (
        statement.lineno
        for statement in main.tree.body
        for node in ast.walk(statement)
        if isinstance(node, ast.expr) and main.full_name(node) == mark
        if not isinstance(statement, ast.FunctionDef)
    )
    line = min(reads, default=math.inf)
    return {name: value_of(n) for name, n in assignments(main.tree.body) if n.lineno < line}


def _overridden(
    root: Path, main: Module, command: list[str], values: dict[str, Any]
) -> dict[str, Any]:
    """What the command's own config files and arguments make of those variables."""
    found: dict[str, Any] = {}
    for word in command:
        name, is_pair, text = word.removeprefix("--").partition("=")
        is_config = word.endswith(".py") and root / word != main.path
        if is_pair:
            found[name] = _evaluated(text)
        elif is_config and (config := Module.read(root / word)):
            found |= {n: value_of(node) for n, node in assignments(config.tree.body)}
    return {name: value for name, value in found.items() if name in values}
