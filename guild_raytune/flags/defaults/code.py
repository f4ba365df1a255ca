"""Follows the names in a script to what they stand for, in the project and in installed packages.

Nothing is imported or run. Wherever a name may stand for two things, it stands for nothing.
"""

import ast
import contextlib
import itertools
import operator
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from guild_raytune.core.source import Module, keyword
from guild_raytune.flags.defaults import scopes

Function = ast.FunctionDef
Target = ast.AST | Path | None  # a path is a module or a package, without `.py`

_MOST_REACHED = 30_000  # nodes, nearest first: a large project's far parts only cost time
_DEEPEST = 60  # steps from a name to its meaning
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.USub: operator.neg,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: lambda a, b: a * b if {type(a), type(b)} <= {int, float} else None,
    ast.Div: lambda a, b: os.path.join(a, b) if isinstance(a, str) else a / b,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: lambda a, b: a**b if abs(b) < 100 else None,
}
# Paths stay texts, relative to the project, since a trial runs in a copy of it.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "float": float,
    "int": int,
    "str": str,
    "pathlib.Path": os.path.join,
    "os.path.join": os.path.join,
    "os.path.dirname": os.path.dirname,
    "os.path.abspath": os.path.normpath,
    "os.path.realpath": os.path.normpath,
}
_HOLDERS = ("dict", "Namespace", "SimpleNamespace", "EasyDict")


class Code:
    def __init__(self, root: Path, main: Module) -> None:
        self.root, self.main = Path(os.path.abspath(root)), main
        self._folders = [main.path.parent, self.root, self.root / "src"]
        self._modules: dict[ast.AST, Module] = {}
        self._parents: dict[ast.AST, ast.AST] = {}
        self._callers = defaultdict[Target, list[ast.Call]](list)
        self._steps: list[tuple[Any, ...]] = []
        self._reads_libraries = False  # while it follows every name, which would read all of torch
        self._packages = cache(self._find_packages)
        self._source, self._top_level = cache(self._read), cache(self._find_top_level)
        # All that may run, as far as names show.
        self.reached = list(itertools.islice(self._reach(self._add(main)), _MOST_REACHED))
        self._calls = [(n, self.name(n.func)) for n in self.reached if isinstance(n, ast.Call)]
        self._reads_libraries = True
        self._top_level.cache_clear()
        self._packages.cache_clear()

    def calls(self, pattern: str) -> list[ast.Call]:
        """Those that may run, of a function whose full name ends in that pattern."""
        return [call for call, name in self._calls if re.search(rf"\b({pattern})$", name)]

    def name(self, node: ast.expr) -> str:
        return self.module(node).full_name(node)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            yield (node := self._parents[node])

    def module(self, node: ast.AST) -> Module:
        return self._modules[[node, *self.ancestors(node)][-1]]

    def is_installed(self, node: ast.AST) -> bool:
        path = self.module(node).path
        return "site-packages" in path.parts or not path.is_relative_to(self.root)

    def _add(self, module: Module) -> ast.Module:
        if module.tree not in self._modules:
            self._modules[module.tree] = module
            for node in module.nodes:
                self._parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))
        return module.tree

    def _reach(self, main: ast.Module) -> Iterator[ast.AST]:
        """A function or class counts once something that may run names it."""
        decorated = [node for node in main.body if getattr(node, "decorator_list", None)]
        pending: list[ast.AST] = [main, *decorated]
        seen, done = set(pending), set[ast.AST]()
        for scope in pending:
            for node in scopes.executed(scope, is_main=scope is main):
                if node in done:  # a method is reached with its class, and by its name
                    continue
                done.add(node)
                yield node
                named: list[Target] = []
                if isinstance(node, ast.Name | ast.Attribute | ast.alias):
                    named = [self.resolve(node), *self._packages(node)]
                if isinstance(node, ast.Call):
                    self._callers[self.resolve(node.func)].append(node)
                for target in named:
                    found = self._source(target) if isinstance(target, Path) else target
                    is_run = isinstance(found, ast.Module) or not isinstance(node, ast.alias)
                    if isinstance(found, scopes.KINDS) and is_run and found not in seen:
                        seen.add(found)
                        pending.append(found)

    def _find_packages(self, node: ast.AST) -> list[Target]:
        """The module that an import statement runs."""
        statement = self._parents.get(node)
        if isinstance(statement, ast.ImportFrom):
            return [self.imported(statement.module or "", statement, statement.level)]
        return [self.imported(node.name, node)] if isinstance(node, ast.alias) else []

    def imported(self, dotted: str, importer: ast.AST, level: int = 0) -> Target:
        """What `a.b.c` is to that importer. With a level, the import is relative."""
        path, parts = self.module(importer).path, dotted.split(".") if dotted else []
        found: Target = Path(os.path.normpath(path.joinpath(*[".."] * level)))
        if not level:
            found = self._top_level(parts.pop(0), path.parent) if parts else None
        for part in parts:
            if isinstance(found, Path) and _exists(found / part):
                found /= part
            else:
                found = self.member(found, part)
        return found

    def _find_top_level(self, name: str, beside: Path) -> Path | None:
        own = [folder / name for folder in self._folders]
        for stem in own:
            if _file(stem):
                return stem
        with contextlib.suppress(ImportError, ValueError):
            if (spec := find_spec(name)) and spec.origin:  # which imports nothing, at the top level
                path = Path(spec.origin)
                stem = path.parent if path.stem == "__init__" else path.with_suffix("")
                return stem if self._reads_libraries else None
        # A folder with no __init__.py, or one that the script adds to sys.path.
        others = [*own, beside / name, self.main.path.parent.parent / name]
        return next(filter(_exists, others), None)

    def _read(self, stem: Path) -> ast.Module | None:
        module = Module.read(path) if (path := _file(stem)) else None
        return self._add(module) if module else None

    def resolve(self, node: Target) -> Target:
        """The definition, module or expression behind a name. Anything else stands for itself."""
        found: Target = self._step(self._resolve, node)
        return found

    def _step(self, function: Callable[..., Any], *args: Any) -> Any:
        """None where a name leads back to itself, as `from . import x` does."""
        if (step := (function, *args)) in self._steps or len(self._steps) > _DEEPEST:
            return None
        self._steps.append(step)
        try:
            return function(*args)
        finally:
            self._steps.pop()

    def _resolve(self, node: Target) -> Target:
        if isinstance(node, ast.Name):
            around = [a for a in self.ancestors(node) if isinstance(a, scopes.KINDS)]
            for scope in around[:1] + [s for s in around[1:] if not isinstance(s, ast.ClassDef)]:
                if node.id in scopes.bindings(scope) or isinstance(scope, ast.Module):
                    return self._bound(scope, node.id)
        if isinstance(node, ast.Attribute | ast.Subscript):
            name = node.attr if isinstance(node, ast.Attribute) else self.value(node.slice)
            found = self.member(self.resolve(node.value), name) if isinstance(name, str) else None
            return None if isinstance(found, ast.expr) and self._is_changed(node, found) else found
        if isinstance(node, ast.alias):
            statement = self._parents[node]
            if isinstance(statement, ast.ImportFrom):
                package = self.imported(statement.module or "", node, statement.level)
                return self.member(package, node.name)
            return self.imported(node.name if node.asname else node.name.partition(".")[0], node)
        if isinstance(node, ast.arg):
            return self.resolve(self._argument(node))
        if isinstance(node, ast.Call) and self.name(node.func).endswith(("field", "Field")):
            factory = keyword(node, "default_factory")
            if isinstance(factory, ast.Lambda):
                return self.resolve(factory.body)
            return self.resolve(factory or keyword(node, "default", 0))
        if isinstance(node, ast.Call) and isinstance(called := self.resolve(node.func), Function):
            body = called.body[1:] if ast.get_docstring(called) else called.body
            if len(body) == 1 and isinstance(body[0], ast.Return):
                return self.resolve(body[0].value)
        return node

    def _is_changed(self, use: ast.Attribute | ast.Subscript, value: ast.expr) -> bool:
        changes = {scopes.ending(use), (scopes.ending(use)[0], "update")}
        modules = (self.main, self.module(use), self.module(value))
        return any(changes & scopes.changes(module) for module in modules)

    def _bound(self, scope: ast.AST, name: str) -> Target:
        known = map(scopes.bindings, self._starred(scope))
        nodes = next((bindings[name] for bindings in known if name in bindings), [])
        if len(nodes) > 1 and not all(isinstance(node, ast.alias) for node in nodes):
            return None
        return next(filter(None, map(self.resolve, nodes)), None)

    def _starred(self, scope: ast.AST) -> Iterator[ast.AST]:
        """A scope, and then the modules whose names it takes with `import *`."""
        for each in (pending := [scope]):
            yield each
            if self.is_installed(each):  # in transformers, those are thousands
                continue
            stems = (self._packages(star)[0] for star in scopes.bindings(each).get("*", []) if star)
            trees = [self._source(stem) for stem in stems if isinstance(stem, Path)]
            pending += [tree for tree in reversed(trees) if tree and tree not in pending]

    def _argument(self, parameter: ast.arg) -> ast.expr | None:
        """What a function gets there, if it is called in one place."""
        function = self._parents[self._parents[parameter]]
        if not isinstance(function, Function) or len(calls := self._callers[function]) != 1:
            return None
        if any(isinstance(each, ast.Starred) for each in calls[0].args):
            return None
        if not all(each.arg for each in calls[0].keywords):
            return None
        plain = [each for each in function.args.args if each.arg not in ("self", "cls")]
        position = plain.index(parameter) if parameter in plain else None
        own = dict(scopes.signature(function.args)).get(parameter)
        return keyword(calls[0], parameter.arg, position) or own

    def member(self, owner: Target, name: str) -> Target:
        """An attribute of a module, class or instance, or an entry of a dict."""
        if isinstance(owner, Path):
            tree = self._source(owner)
            found = self._step(self._bound, tree, name) if tree else None
            return found or (owner / name if _exists(owner / name) else None)
        if (entries := self.entries(owner)) is not None:
            return self.resolve(entries.get(name))
        if isinstance(owner, ast.Call):
            if not isinstance(kind := self.resolve(owner.func), ast.ClassDef):
                return None
            given = keyword(owner, name)
            found = self.resolve(given) if given else self.member(kind, name)
            return found if _is_plain(owner) or isinstance(found, Function) else None
        if isinstance(owner, ast.ClassDef):
            declaring = (kind for kind in self.lineage(owner) if name in scopes.bindings(kind))
            return self._bound(first, name) if (first := next(declaring, None)) else None
        return None

    def lineage(self, kind: ast.ClassDef) -> Iterator[ast.ClassDef]:
        """A class, and then its bases."""
        pending = [kind]
        for at, each in enumerate(pending):
            yield each
            bases = [b for b in map(self.resolve, each.bases) if isinstance(b, ast.ClassDef)]
            pending[at + 1 : at + 1] = [base for base in bases if base not in pending]

    def entries(self, node: Target) -> dict[Any, ast.expr] | None:
        if isinstance(node, ast.Dict) and all(node.keys):
            return {str(self.value(k)): v for k, v in zip(node.keys, node.values, strict=True)}
        if isinstance(node, ast.Call) and self.name(node.func).rpartition(".")[2] in _HOLDERS:
            return {each.arg: each.value for each in node.keywords} if _is_plain(node) else None
        return None

    def value(self, node: Target) -> Any:
        """None if it takes running the script."""
        try:
            return self._step(self._value, node)
        except (TypeError, ValueError, ArithmeticError):
            return None

    def mapping(self, node: Target) -> dict[str, Any]:
        value = self.value(node)
        return value if isinstance(value, dict) else {}

    def _value(self, node: Target) -> Any:
        if isinstance(node, ast.Name) and node.id == "__file__":
            return os.path.relpath(self.module(node).path, self.root)
        if isinstance(node, ast.Attribute) and node.attr == "parent":
            return os.path.dirname(self.value(node.value))
        if (found := self.resolve(node)) is not node:
            return self.value(found)
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.List | ast.Tuple):
            return [self.value(item) for item in node.elts]
        if (entries := self.entries(node)) is not None:
            return {name: self.value(entry) for name, entry in entries.items()}
        if isinstance(node, ast.UnaryOp | ast.BinOp) and type(node.op) in _OPERATORS:
            operands = [n for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr)]
            return _OPERATORS[type(node.op)](*map(self.value, operands))
        if isinstance(node, ast.Call) and not node.keywords:
            if isinstance(node.func, ast.Attribute) and node.func.attr in ("resolve", "absolute"):
                return self.value(node.func.value)
            arguments = list(map(self.value, node.args))
            if (function := _FUNCTIONS.get(self.name(node.func))) and None not in arguments:
                return function(*arguments)
        return None


def _is_plain(call: ast.Call) -> bool:
    """Whether each of its arguments has a name."""
    return not call.args and all(each.arg for each in call.keywords)


def _file(stem: Path) -> Path | None:
    return next(filter(os.path.isfile, [stem / "__init__.py", Path(f"{stem}.py")]), None)


def _exists(stem: Path) -> bool:
    return os.path.isdir(stem) or os.path.isfile(f"{stem}.py")
