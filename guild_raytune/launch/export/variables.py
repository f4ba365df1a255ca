"""Writes the flags that are plain variables into the exported copy of a script."""

import ast
import re
import tokenize
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from guild_raytune.core.variables import as_source, replaced


def set_in(script: Path, values: Mapping[str, Any], secret: re.Pattern[str]) -> None:
    """Guild sets each variable before the script starts, and skips its first assignment.

    A text that matches `secret` names the environment variable that has the value.
    """
    with tokenize.open(script) as file:
        text, encoding = file.read(), file.encoding
    for name, value in values.items():
        if name.isidentifier():
            text = _with_value(text, name, _written(value, secret))
    script.write_text(text, encoding, errors="backslashreplace")


def _with_value(text: str, name: str, value: str) -> str:
    tree = ast.parse(text)
    if first := next((node for node in _assignments(tree.body) if _assigns(node, name)), None):
        text = replaced(text, {first.value: value})
        if first in tree.body:
            return text
    # The assignment is missing, or lies in a branch that may not run.
    start = next(node for node in tree.body if not _must_come_first(node))
    line = min([start.lineno, *(each.lineno for each in getattr(start, "decorator_list", ()))])
    lines = text.split("\n")
    return "\n".join([*lines[: line - 1], f"{name} = {value}", *lines[line - 1 :]])


def _assignments(body: list[ast.stmt]) -> Iterator[ast.Assign]:
    for node in body:
        if isinstance(node, ast.Assign):
            yield node
        elif isinstance(node, ast.If):
            yield from _assignments(node.body)


def _assigns(node: ast.Assign, name: str) -> bool:
    return any(isinstance(target, ast.Name) and target.id == name for target in node.targets)


def _must_come_first(node: ast.stmt) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or (isinstance(node, ast.ImportFrom) and node.module == "__future__")


def _written(value: Any, secret: re.Pattern[str]) -> str:
    def write_other(item: Any) -> str:
        if isinstance(item, str) and (found := secret.fullmatch(item)):
            return f'__import__("os").environ["{found[1]}"]'
        if hasattr(item, "__dict__"):  # for `flags-dest: namespace:NAME`
            return f'__import__("types").SimpleNamespace(**{_written(vars(item), secret)})'
        return repr(item)

    return as_source(value, write_other)
