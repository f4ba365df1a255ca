"""Cuts a script down to the statements that build its argparse parser.

Guild finds a script's flags by running it up to `parse_args`, with all its imports. Where the
parser is made of literals alone, the cut script gives the same flags without those imports.
"""

import ast
import tempfile
import types
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from guild_raytune.core.source import Project

_SAFE = frozenset("bool complex dict float int len list range sorted str tuple".split())
_PURE_MODULES = ("argparse", "pathlib")
_BUILDERS = ("add_argument", "add_argument_group", "add_mutually_exclusive_group", "set_defaults")
_PARSERS = ("parse_args", "parse_known_args")
_INDIRECT = ("argv", "exec", "eval", "_actions")
_AFFECT_FLAGS = (*_BUILDERS, *_PARSERS, *_INDIRECT, "ArgumentParser", "add_subparsers")
_CONDITIONAL = (ast.BoolOp, ast.IfExp, ast.Lambda, ast.comprehension)
_MAIN_TEST = "__name__ == '__main__'"
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class _Unsure(Exception):
    """Only running the script can tell."""


def import_flags(guilds_own: Any, script: Any, base_args: list[str], log: Any) -> Any:
    """Guild's own importer still reads the flags, so they are exactly its own."""
    path = Path(script.src)
    modules = list(Project(Path(script.sys_path or path.parent)).modules([path]))
    others_use_argparse = any(b"argparse" in module.text for module in modules[1:])
    if not modules or others_use_argparse or not (source := of(modules[0].tree)):
        return guilds_own(script, base_args, log)
    with tempfile.TemporaryDirectory() as folder:
        (cut := Path(folder, path.name)).write_text(source, encoding="utf-8")
        return guilds_own(
            types.SimpleNamespace(src=str(cut), sys_path=None, mod_package=None), base_args, log
        )


def of(tree: ast.Module) -> str | None:
    """The source of the cut script, or None if it might give other flags."""
    try:
        return _Slice(tree).source()
    except _Unsure:
        return None


class _Slice:
    def __init__(self, tree: ast.Module) -> None:
        self._tree, self._bindings = tree, Counter(_bound_names(tree))
        self._kept: list[ast.stmt] = []
        self._known = {name for name in _SAFE if not self._bindings[name]}
        self._parsers: set[str] = set()
        self._functions = {n.name: n for n in tree.body if isinstance(n, ast.FunctionDef)}

    def source(self) -> str:
        """Every call that makes or fills a parser must have been kept, wherever it stands."""
        if self._bindings["*"] or not self._follow(self._tree.body):
            raise _Unsure
        kept = {node for statement in self._kept for node in ast.walk(statement)}
        for node in ast.walk(self._tree):
            if node not in kept and _name(node) in _AFFECT_FLAGS:
                raise _Unsure
        return "\n".join(map(ast.unparse, self._kept))

    def _follow(self, body: list[ast.stmt]) -> bool:
        """Goes through the statements as Python would. Returns whether it came to `parse_args`."""
        return any(self._take(statement) for statement in body)

    def _take(self, statement: ast.stmt) -> bool:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            self._take_import(statement)
        elif isinstance(statement, ast.If) and ast.unparse(statement.test) == _MAIN_TEST:
            return self._follow(statement.body)
        elif isinstance(statement, ast.Expr | ast.Assign | ast.Return):
            return self._take_simple(statement)
        elif not isinstance(statement, _SCOPES):
            self._pass_over(statement)
        return False

    def _take_import(self, statement: ast.Import | ast.ImportFrom) -> None:
        module = getattr(statement, "module", None)
        pure = [each for each in statement.names if (module or each.name) in _PURE_MODULES]
        names = [each.asname or each.name for each in pure]
        if pure and all(self._bindings[name] == 1 for name in names):
            self._known.update(names)
            self._kept.append(statement if module else ast.Import(pure))

    def _take_simple(self, statement: ast.Expr | ast.Assign | ast.Return) -> bool:
        calls = [node for node in ast.walk(statement) if isinstance(node, ast.Call)]
        if any(isinstance(node, _CONDITIONAL) for node in ast.walk(statement)):
            self._pass_over(statement)
            return False
        for call in calls:
            if self._is_parsers(call, _PARSERS) and not (call.args or call.keywords):
                self._kept.append(ast.Expr(call))
                return True
        for call in reversed(calls):  # the innermost runs first
            function = self._functions.pop(getattr(call.func, "id", ""), None)
            if function and self._builds_parser(function):
                if function.decorator_list or not self._follow(function.body):
                    raise _Unsure
                return True
        if isinstance(statement, ast.Return):
            raise _Unsure
        value, targets = statement.value, getattr(statement, "targets", [])
        names = [t.id for t in targets if isinstance(t, ast.Name) and self._bindings[t.id] == 1]
        is_new = isinstance(value, ast.Call) and ast.unparse(value.func).endswith("ArgumentParser")
        is_building = is_new or self._is_parsers(value, _BUILDERS)
        if is_building and len(names) == len(targets) and self._is_known(statement):
            self._parsers.update(names)
        elif not (names and len(names) == len(targets) and isinstance(value, ast.Constant)):
            self._pass_over(statement)
            return False
        self._known.update(names)
        self._kept.append(statement)
        return False

    def _builds_parser(self, function: ast.FunctionDef) -> bool:
        """Whether it parses the arguments, or calls a function of the script that does."""
        names = set(map(_name, ast.walk(function)))
        called = (each for name, each in self._functions.items() if name in names)
        return self._bindings[function.name] == 1 and (
            not names.isdisjoint(_PARSERS) or any(_PARSERS[0] in ast.unparse(f) for f in called)
        )

    def _is_parsers(self, node: ast.expr | None, methods: tuple[str, ...]) -> bool:
        function = node.func if isinstance(node, ast.Call) else None
        is_method = isinstance(function, ast.Attribute) and function.attr in methods
        return is_method and getattr(getattr(function, "value", None), "id", None) in self._parsers

    def _is_known(self, statement: ast.stmt) -> bool:
        """Within the call, no method may be called, since a path's may read the disk."""
        nodes = list(ast.walk(statement))
        read = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
        inner_calls = [n for n in nodes if isinstance(n, ast.Call)][1:]
        return read <= self._known and all(isinstance(c.func, ast.Name) for c in inner_calls)

    def _pass_over(self, statement: ast.stmt) -> None:
        """It must not touch a parser, nor end the script."""
        for node in ast.walk(statement):
            is_exit = isinstance(node, ast.Raise | ast.Return) or _name(node) in ("exit", "quit")
            if is_exit or _name(node) in (*self._parsers, "argparse"):
                raise _Unsure


def _name(node: ast.AST) -> str | None:
    """The name of a variable or an attribute."""
    return getattr(node, "id", None) or getattr(node, "attr", None)


def _bound_names(tree: ast.Module) -> Iterator[str]:
    """Each time that any scope gives a name a value."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, _SCOPES):
            yield node.name
