"""A project's Python source, read without running it."""

import ast
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any


class Module:
    def __init__(self, path: Path) -> None:
        self.path, self.text = path, path.read_bytes()
        self.tree = ast.parse(self.text)

    @staticmethod
    def read(path: Path) -> "Module | None":
        """None if it cannot be read or parsed. The trial will say so."""
        try:
            return _parsed(Path(os.path.abspath(path)), path.read_bytes())
        except (OSError, SyntaxError, ValueError):
            return None

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.tree))

    @cached_property
    def imports(self) -> set[str]:
        return imported_names(self.tree)

    @cached_property
    def _aliases(self) -> dict[str, str]:
        aliases: dict[str, str] = {}
        for node in self.nodes:
            if isinstance(node, ast.Import):
                aliases |= {alias.asname: alias.name for alias in node.names if alias.asname}
            elif isinstance(node, ast.ImportFrom):
                aliases |= {a.asname or a.name: f"{node.module}.{a.name}" for a in node.names}
        return aliases

    def full_name(self, node: ast.expr) -> str:
        """After `import numpy as np`, `np.zeros` is `numpy.zeros`."""
        if isinstance(node, ast.Attribute):
            return f"{self.full_name(node.value)}.{node.attr}"
        return self._aliases.get(node.id, node.id) if isinstance(node, ast.Name) else ""

    @cached_property
    def names(self) -> set[str]:
        """The full name of all that its code refers to."""
        return {self.full_name(n) for n in self.nodes if isinstance(n, ast.Name | ast.Attribute)}

    def calls(self, *endings: str) -> Iterator[ast.Call]:
        """Those of a function whose full name ends so."""
        for node in self.nodes:
            if isinstance(node, ast.Call) and self.full_name(node.func).endswith(endings):
                yield node

    def parameters(self) -> Iterator[tuple[str, ast.expr | None, ast.expr | None]]:
        """The name, annotation and default of functions' parameters and classes' fields."""
        for node in self.nodes:
            if isinstance(node, ast.ClassDef):
                for field in node.body:
                    if isinstance(field, ast.AnnAssign) and isinstance(field.target, ast.Name):
                        yield field.target.id, field.annotation, field.value
            elif isinstance(node, ast.arguments):
                plain = [*node.posonlyargs, *node.args]
                defaults = [None] * (len(plain) - len(node.defaults)) + node.defaults
                pairs = zip(plain + node.kwonlyargs, defaults + node.kw_defaults, strict=True)
                yield from ((each.arg, each.annotation, default) for each, default in pairs)


@cache
def _parsed(path: Path, _text: bytes) -> Module:
    """One `guild run` asks several questions of the same source."""
    return Module(path)


class Project:
    def __init__(self, root: Path) -> None:
        self._files = defaultdict[str, list[Path]](list)
        for folder, children, names in os.walk(root):
            is_environment = "pyvenv.cfg" in names or "conda-meta" in children
            children[:] = [] if is_environment else [name for name in children if name[0] != "."]
            for path in (Path(folder, name) for name in names if name.endswith(".py")):
                self._files[path.parent.name if path.stem == "__init__" else path.stem].append(path)

    def defines(self, name: str) -> bool:
        return name in self._files

    def modules(self, mains: Iterable[Path]) -> Iterator[Module]:
        """The main files, and then the files of the project that they import, nearest first."""
        pending = list(dict.fromkeys(mains))
        for path in pending:
            if not (module := Module.read(path)):
                continue
            yield module
            parts = sorted({part for name in module.imports for part in name.split(".")})
            found = (file for part in parts for file in self._files.get(part, ()))
            pending += [file for file in found if file not in pending]


def is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and "'__main__'" in ast.unparse(node.test)


def imported_names(tree: ast.AST) -> set[str]:
    """`from a import b` gives both `a` and `a.b`, which may be no module."""
    names: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = "." * node.level + (node.module or "")
            names.update([base], (f"{base}.{alias.name}" for alias in node.names))
    return names


def keyword(call: ast.Call, name: str, position: int | None = None) -> ast.expr | None:
    """The argument of that name, or else the one at that position."""
    positional = None if position is None else next(iter(call.args[position:]), None)
    return next((each.value for each in call.keywords if each.arg == name), positional)


def literal(node: ast.expr | None) -> Any:
    """Its value, or None if that takes running code."""
    try:
        return ast.literal_eval(node) if node else None
    except (ValueError, TypeError):
        return None


def strings(call: ast.Call) -> list[str]:
    return [value for value in map(literal, call.args) if isinstance(value, str)]


def all_strings(tree: ast.AST) -> list[str]:
    constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return [value for value in constants if isinstance(value, str)]
