"""The variables, attributes and entries that each line of a Python file looks up."""

import ast
import functools
import inspect
import re
import tokenize
import warnings
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

_SHOWS = re.compile(r"p?print\w*|debug|info|warn(ing)?")


class Variable(NamedTuple):
    """Stands for the value of that variable, as in `config[key]`."""

    name: str


class Lookup(NamedTuple):
    keys: tuple[Any, ...]  # `args.opt["lr"]` has args, opt and lr
    is_use: bool  # and not just shown, or copied under the same name


@functools.cache
def by_line(path: str) -> dict[int, list[Lookup]]:
    with tokenize.open(path) as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python has given them already
        tree = ast.parse(file.read())
    found = defaultdict(list)
    for line, lookup in _lookups(tree, True):
        found[line].append(lookup)
    return dict(found)


@functools.cache
def takes_locals(code: CodeType) -> bool:
    """Whether it is a function that calls `locals()`, whose result tracing would change."""
    if not (code.co_flags & inspect.CO_OPTIMIZED and {"locals", "vars"} & set(code.co_names)):
        return False
    lines = by_line(code.co_filename)
    own = (each for _, _, line in code.co_lines() for each in lines.get(line or 0, ()))
    return any(each.keys[0] == "locals" for each in own)


def _lookups(node: ast.AST, is_use: bool) -> Iterator[tuple[int, Lookup]]:
    if isinstance(node, ast.AugAssign) and (keys := _keys(node.target)):
        yield node.lineno, Lookup(keys, True)
    if isinstance(node, ast.expr) and (keys := _keys(node)):
        if isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            yield node.lineno, Lookup(keys, is_use)
        if isinstance(node, ast.Call):  # which may have a default
            yield from (found for each in node.args[1:] for found in _lookups(each, is_use))
        yield from (
            (node.lineno, Lookup((key.name,), True)) for key in keys if isinstance(key, Variable)
        )
        return
    is_passive = _shows(node) or _copies(node)
    if _formats(node):
        is_passive = not is_use
    for child in ast.iter_child_nodes(node):
        yield from _lookups(child, not is_passive)


def _formats(node: ast.AST) -> bool:
    match node:
        case ast.BinOp(ast.Constant(str()), ast.Mod()) | ast.Call(ast.Attribute(_, "format")):
            return True
    return isinstance(node, ast.JoinedStr | ast.FormattedValue | ast.Tuple | ast.keyword)


def _shows(node: ast.AST) -> bool:
    called = node.func if isinstance(node, ast.Call) else None
    return bool(_SHOWS.fullmatch(getattr(called, "id", None) or getattr(called, "attr", "")))


def _copies(node: ast.AST) -> bool:
    if not isinstance(node, ast.Assign) or not (source := _keys(node.value)):
        return False
    return all(_keys(target)[-1:] == source[-1:] for target in node.targets)


def _keys(node: ast.expr) -> tuple[Any, ...]:
    """Empty if it is no lookup."""
    match node:
        case ast.Name(name):
            return (name,)
        case ast.Attribute(owner, name) if keys := _keys(owner):
            return (*keys, name)
        case (
            ast.Subscript(owner, key)
            | ast.Call(ast.Attribute(owner, "get" | "pop" | "getenv"), [key, *_])
            | ast.Call(ast.Name("getattr"), [owner, key, *_])
        ) if keys := _keys(owner):
            if isinstance(key, ast.Constant):
                return (*keys, key.value)
            if isinstance(key, ast.Name):
                return (*keys, Variable(key.id))
        case ast.Call(ast.Name("vars"), []):
            return ("locals",)
        case ast.Call(ast.Name("vars"), [owner]):
            return _keys(owner)
    return ()
