"""What a script's own assignments say of its flags."""

import ast
import re
from collections.abc import Iterator

from guild_raytune.core.source import Module, is_main_guard, literal
from guild_raytune.flags.defaults import default, fields
from guild_raytune.flags.defaults.code import Code, Function
from guild_raytune.flags.defaults.default import Defaults

_PARSED = re.compile(r"(?:\w*args|opts?|FLAGS)\.\w+")


def assigned(module: Module) -> Defaults:
    """The variables that a module starts with."""
    found: Defaults = {}
    for name, each in _values(module):
        found.setdefault(name, each)
    return found


def of_executed_files(code: Code, arguments: list[str]) -> Defaults:
    """A script may run the files that its command names, as nanoGPT does with its configs."""
    if not code.calls("exec"):
        return {}
    modules = (Module.read(code.root / word) for word in arguments if word.endswith(".py"))
    return {name: each for module in modules if module for name, each in _values(module)}


def _values(module: Module) -> Iterator[tuple[str, default.Default]]:
    for name, node in _assignments(module.tree.body):
        if name.isidentifier():
            yield name, default.of(literal(node.value), fields.comment(module, node))


def replaced_variables(code: Code) -> set[str]:
    """Those that the script sets again before it has read them."""
    first: dict[str, int] = {}
    found = set()
    for name, node in _assignments(code.main.tree.body):
        if first.setdefault(name, node.lineno) < node.lineno and not _is_read(code, name, node):
            found.add(name)
    return found


def replaced_options(code: Code) -> set[str]:
    """Those that the script always overwrites, as in `args.batch_size = envs * steps`."""
    functions = (n for n in code.reached if isinstance(n, Function) and n.name in ("main", "train"))
    bodies = [code.main.tree.body, *(f.body for f in functions if f in code.main.tree.body)]
    pairs = (pair for body in bodies for pair in _assignments(body))
    unread = (
        name for name, node in pairs if _PARSED.fullmatch(name) and not _is_read(code, name, node)
    )
    return {name.partition(".")[2] for name in unread}


def _assignments(body: list[ast.stmt]) -> Iterator[tuple[str, ast.Assign]]:
    """Those that run whatever the flags are."""
    for node in body:
        if isinstance(node, ast.If) and is_main_guard(node):
            yield from _assignments(node.body)
        elif isinstance(node, ast.Assign):
            yield from ((ast.unparse(target), node) for target in node.targets)


def _is_read(code: Code, name: str, assignment: ast.Assign) -> bool:
    """Whether a line up to that assignment reads what it sets."""
    last = name.rpartition(".")[2]
    for node in code.main.nodes:
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            written = node.id if isinstance(node, ast.Name) else node.attr
            if written == last and node.lineno <= (assignment.end_lineno or 0):
                return True
    return False
