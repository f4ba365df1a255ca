"""Cuts a script down to the statements that build its argparse parser.

Guild finds a script's flags by running it up to `parse_args`, with all its imports. The cut script
has the parser and the values that it needs, and imports no more than the standard library.
"""

import ast
import copy
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

_SAFE = """abs bool complex dict enumerate float int len list max min range round set sorted str sum
tuple type zip""".split()
_DEVICE_QUERY = re.compile(r"\.(is_available|device_count)\(")
_BUILDERS = ("add_argument", "add_argument_group", "add_mutually_exclusive_group", "set_defaults")
_PARSERS = ("parse_args", "parse_known_args")
_OF_PARSERS = (*_BUILDERS, *_PARSERS, "ArgumentParser", "add_subparsers", "_actions")
_AFFECT_FLAGS = (*_OF_PARSERS, "argv", "exec", "eval")
_CONDITIONAL = (ast.BoolOp, ast.IfExp, ast.Lambda, ast.comprehension)
_MAIN_TEST = "__name__ == '__main__'"
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class _Unsure(Exception):
    """Only running the script can tell."""


class Cut(NamedTuple):
    source: str
    is_exact: bool  # or else it lacks a help text, choices, or a default that asks for the devices


def of(tree: ast.Module, light: Collection[str] = sys.stdlib_module_names) -> Cut | None:
    """None if the cut script might give other flags. `light` are the modules that it may import."""
    try:
        return _Slice(tree, light).cut()
    except _Unsure:
        return None


def may_parse(tree: ast.Module) -> bool:
    """Whether a module that is only imported has to do with a parser."""
    body = (s for s in tree.body if not _is_main_guard(s))
    return any(_name(node) in _OF_PARSERS for statement in body for node in ast.walk(statement))


def _is_main_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and ast.unparse(statement.test) == _MAIN_TEST


class _Slice:
    def __init__(self, tree: ast.Module, light: Collection[str]) -> None:
        self._tree, self._light, self._bindings = tree, light, Counter(_bound_names(tree))
        self._kept: list[ast.stmt] = []
        self._taken: set[ast.AST] = set()  # the script's nodes that those stand for
        self._known = {name for name in _SAFE if not self._bindings[name]}
        self._sources: dict[str, ast.stmt] = {}  # of the names that can be made known
        self._assigned: dict[str, ast.expr] = {}
        self._parsers: set[str] = set()
        self._functions = {n.name: n for n in tree.body if isinstance(n, ast.FunctionDef)}
        self._foreign = set(self._functions)  # and what it imports from libraries
        self._changeable = _changed_in(n for n in ast.walk(tree) if isinstance(n, _SCOPES))
        self._is_exact = True

    def cut(self) -> Cut:
        """Every call that makes or fills a parser must have been kept, wherever it stands."""
        if self._bindings["*"] or not self._follow(self._tree.body):
            raise _Unsure
        for node in ast.walk(self._tree):
            if node not in self._taken and _name(node) in _AFFECT_FLAGS:
                raise _Unsure
        return Cut("\n".join(map(ast.unparse, self._kept)), self._is_exact)

    def _follow(self, body: list[ast.stmt]) -> bool:
        """Goes through the statements as Python would. Returns whether it came to `parse_args`."""
        return any(self._take(statement) for statement in body)

    def _take(self, statement: ast.stmt) -> bool:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            self._take_import(statement)
        elif isinstance(statement, ast.If) and _is_main_guard(statement):
            return self._follow(statement.body)
        elif isinstance(statement, ast.Expr | ast.Assign | ast.Return):
            return self._take_simple(statement)
        elif isinstance(statement, ast.For | ast.If) and self._fills_parser(statement):
            self._keep(statement)
        elif not isinstance(statement, _SCOPES):
            self._pass_over(statement)
        return False

    def _take_import(self, statement: ast.Import | ast.ImportFrom) -> None:
        module = getattr(statement, "module", None)
        for each in statement.names:
            name, top = each.asname or each.name.partition(".")[0], (module or each.name).split(".")
            if top[0] not in self._light or vars(statement).get("level"):
                self._foreign.add(name)
            elif self._bindings[name] == 1:
                only = ast.ImportFrom(module, [each], 0) if module else ast.Import([each])
                self._sources[name] = only

    def _take_simple(self, statement: ast.Expr | ast.Assign | ast.Return) -> bool:
        value, targets = statement.value, getattr(statement, "targets", [])
        names = [t.id for t in targets if isinstance(t, ast.Name) and self._bindings[t.id] == 1]
        is_new = isinstance(value, ast.Call) and ast.unparse(value.func).endswith("ArgumentParser")
        if (is_new or self._is_parsers(value, _BUILDERS)) and len(names) == len(targets):
            self._keep(statement)
            self._parsers.update(names)
            self._known.update(names)
            return False
        is_sure = not any(isinstance(node, _CONDITIONAL) for node in ast.walk(statement))
        if is_sure and self._reaches_parsing(statement):
            return True
        self._pass_over(statement)
        if value and len(names) == len(targets) == 1:
            self._assigned[names[0]] = value
            is_safe = self._is_constant(names[0]) or names[0] not in self._changeable
            if is_safe and self._can_know(statement) and not _read(value) & self._parsers:
                self._sources[names[0]] = statement
        return False

    def _reaches_parsing(self, statement: ast.stmt) -> bool:
        calls = [node for node in ast.walk(statement) if isinstance(node, ast.Call)]
        for call in calls:
            if self._is_parsers(call, _PARSERS) and not (call.args or call.keywords):
                self._keep(ast.Expr(call))
                return True
        for call in reversed(calls):  # the innermost runs first
            function = self._functions.pop(getattr(call.func, "id", ""), None)
            if function and self._builds_parser(function):
                if function.decorator_list or not self._follow(function.body):
                    raise _Unsure
                return True
        return False

    def _fills_parser(self, statement: ast.For | ast.If) -> bool:
        """Whether it does nothing but add to a parser."""
        parts = [*statement.body, *statement.orelse]
        return all(isinstance(p, ast.Expr) and self._is_parsers(p.value, _BUILDERS) for p in parts)

    def _keep(self, statement: ast.stmt) -> None:
        self._taken.update(ast.walk(statement))
        statement = copy.deepcopy(statement)
        own = set(_bound_names(statement))
        for call in [node for node in ast.walk(statement) if isinstance(node, ast.Call)]:
            if self._is_parsers(call, ("add_argument",)):
                call.keywords = [*filter(None, (self._option(each, own) for each in call.keywords))]
        if not self._can_know(statement) or any(self._bindings[name] > 1 for name in own):
            raise _Unsure
        self._add(statement)

    def _option(self, keyword: ast.keyword, own: set[str]) -> ast.keyword | None:
        """Guild makes nothing of a type but Python's own. A trial checks its choices itself, and
        knows best which devices it has."""
        if self._can_know(keyword.value, own):
            return keyword
        is_function = isinstance(keyword.value, ast.Lambda) or _root(keyword.value) in self._foreign
        if keyword.arg == "type" and is_function:
            return ast.keyword("type", ast.parse("lambda text: text", mode="eval").body)
        parts = [keyword.value, *filter(None, map(self._assigned.get, _read(keyword.value)))]
        asks_devices = any(_DEVICE_QUERY.search(ast.unparse(part)) for part in parts)
        if keyword.arg in ("help", "choices") or (keyword.arg == "default" and asks_devices):
            self._is_exact = False
            return None
        raise _Unsure

    def _can_know(self, node: ast.AST, own: Collection[str] = ()) -> bool:
        wanted = _read(node) - {*own, *_bound_names(node), *self._known}
        return all(n in self._sources and self._can_know(self._sources[n]) for n in wanted)

    def _add(self, statement: ast.stmt) -> None:
        """After what it needs."""
        for name in sorted(_read(statement) & self._sources.keys()):
            if name not in self._known:
                self._known.add(name)
                self._add(self._sources[name])
        self._kept.append(statement)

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

    def _pass_over(self, statement: ast.stmt) -> None:
        """It must not touch a parser, nor end the script."""
        for node in ast.walk(statement):
            is_exit = isinstance(node, ast.Raise | ast.Return) or _name(node) in ("exit", "quit")
            if is_exit or _name(node) in (*self._parsers, "argparse"):
                raise _Unsure
        for name in _changed_in([statement]) & self._sources.keys():
            if name in self._known and name in self._assigned and not self._is_constant(name):
                raise _Unsure
            if not self._is_constant(name):
                del self._sources[name]
                self._known.discard(name)

    def _is_constant(self, name: str) -> bool:
        return isinstance(self._assigned.get(name), ast.Constant)


def _name(node: ast.AST) -> str | None:
    """The name of a variable or an attribute."""
    return getattr(node, "id", None) or getattr(node, "attr", None)


def _read(tree: ast.AST) -> set[str]:
    return {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}


def _changed_in(trees: Iterable[ast.AST]) -> set[str]:
    """The names of what that code may change in place: it writes into it, calls it for no result,
    or gives it another name or to a function."""
    found: list[ast.expr] = []
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load):
            found.append(node)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            found.append(node.value.func)
        if isinstance(node, ast.Call) and _name(node.func) not in (*_SAFE, "print"):
            given = [*node.args, *(each.value for each in node.keywords)]
            found += [each for each in given if isinstance(each, ast.Name)]
            if _name(node.func) in ("pop", "setdefault"):
                found.append(node.func)
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Name):
            found.append(node.value)
    return set(map(_root, found))


def _root(node: ast.expr) -> str:
    """Of `a.b[0].c`, that is `a`."""
    return ast.unparse(node).replace("[", ".").partition(".")[0]


def _bound_names(tree: ast.AST) -> Iterator[str]:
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
