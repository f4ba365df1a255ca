"""What a module, a class or a function runs, and the names that it sets."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from guild_raytune.core.source import Module, is_main_guard

KINDS = (ast.Module, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


def signature(arguments: ast.arguments) -> Iterator[tuple[ast.arg, ast.expr | None]]:
    """Each parameter that can be given by name, with its default."""
    defaults = [None] * len(arguments.args) + arguments.defaults
    yield from zip(arguments.args, defaults[len(arguments.defaults) :], strict=True)
    yield from zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)


def executed(scope: ast.AST, is_main: bool) -> Iterator[ast.AST]:
    """In the source's order. Of a module's own functions and classes, only the decorators run."""
    pending = list(ast.iter_child_nodes(scope))[::-1]
    while pending:
        yield (node := pending.pop())
        if isinstance(scope, ast.Module) and isinstance(node, ast.FunctionDef | ast.ClassDef):
            pending += node.decorator_list[::-1]
        elif is_main or not (isinstance(scope, ast.Module) and is_main_guard(node)):
            pending += list(ast.iter_child_nodes(node))[::-1]


@cache
def bindings(scope: ast.AST) -> dict[str, list[ast.AST | None]]:
    """All that each name of a scope is set to. None is something unknown."""
    found = defaultdict[str, list[ast.AST | None]](list)
    assigned: dict[ast.AST, ast.expr | None] = {}
    for node in (pending := list(ast.iter_child_nodes(scope))):
        if isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            assigned |= dict.fromkeys(targets, node.value)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            found[node.id].append(assigned.get(node))
        elif isinstance(node, ast.alias):
            found[node.asname or node.name.partition(".")[0]].append(node)
        elif isinstance(node, ast.arg):
            found[node.arg].append(node)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            found[node.name].append(node)
        if not isinstance(node, KINDS):
            pending += ast.iter_child_nodes(node)
    if isinstance(scope, ast.ClassDef):
        for statement in ast.walk(scope):
            for target in getattr(statement, "targets", ()):
                if isinstance(target, ast.Attribute) and ast.unparse(target.value) == "self":
                    found[target.attr].append(getattr(statement, "value", None))
    if isinstance(scope, ast.Module):
        shared = (node for node in ast.walk(scope) if isinstance(node, ast.Global))
        for name in (name for node in shared for name in node.names):
            found[name].append(None)
    return dict(found)


@cache
def changes(module: Module) -> set[tuple[str, str]]:
    """The attributes and entries that its code may set."""
    nodes = (node for node in module.nodes if isinstance(node, ast.Attribute | ast.Subscript))
    return {
        ending(n)
        for n in nodes
        if isinstance(n.ctx, ast.Store) or getattr(n, "attr", "") == "update"
    }


def ending(node: ast.Attribute | ast.Subscript) -> tuple[str, str]:
    """The same for `BASE["lr"]` and `settings.BASE["lr"]`."""
    part = node.attr if isinstance(node, ast.Attribute) else ast.unparse(node.slice)
    return ast.unparse(node.value).rpartition(".")[2], part
