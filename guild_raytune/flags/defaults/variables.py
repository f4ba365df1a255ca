"""What a script's own assignments say of its flags."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from guild_raytune.core.source import Module, literal
from guild_raytune.flags.defaults import default, fields
from guild_raytune.flags.defaults.code import Code, Function, is_main_guard
from guild_raytune.flags.defaults.default import Defaults

_PARSED = re.compile(r"(?:\w*args|opts?|FLAGS)\.(\w+)")


def assigned(module: Module) -> Defaults:
    """The variables that a module starts with."""
    found: Defaults = {}
    for name, node in _assignments(module.tree.body):
        if name.isidentifier() and name not in found:
            found[name] = default.of(literal(node.value), fields.comment(module, node))
    return found


def laid_over(code: Code, found: Defaults, arguments: list[str]) -> Defaults:
    """A script that runs other files, as nanoGPT does, takes the values that they assign."""
    found = dict(found)
    for module in _executed_files(code, arguments):
        for name, each in assigned(module).items():
            if name in found:
                found[name] = replace(each, help=found[name].help or each.help)
    return found


def replaced_variables(code: Code, arguments: list[str]) -> set[str]:
    """Those that the script always sets again, whatever value they were given."""
    seen, again = set[str](), set[str]()
    for module in [code.main, *_executed_files(code, arguments)]:
        for name, node in _assignments(module.tree.body):
            if name in seen and not _mentions(node.value, name):
                again.add(name)
            seen.add(name)
    return again


def replaced_options(code: Code) -> set[str]:
    """Those that the script always overwrites, as in `args.batch_size = envs * steps`."""
    functions = (n for n in code.reached if isinstance(n, Function) and n.name in ("main", "train"))
    bodies = [code.main.tree.body, *(f.body for f in functions if f in code.main.tree.body)]
    found = set()
    for name, node in (pair for body in bodies for pair in _assignments(body)):
        reads = (
            n for n in code.reached if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Load)
        )
        if option := _PARSED.fullmatch(name):
            before = (
                n for n in reads if n.attr == option[1] and n.lineno <= (node.end_lineno or 0)
            )
            if not any(code.module(n) is code.main for n in before):
                found.add(option[1])
    return found


def _executed_files(code: Code, arguments: list[str]) -> Iterator[Module]:
    if code.calls("exec"):
        yield from filter(
            None, (Module.read(code.root / a) for a in arguments if a.endswith(".py"))
        )


def _assignments(body: list[ast.stmt]) -> Iterator[tuple[str, ast.Assign]]:
    """Those that run whatever the flags are."""
    for node in body:
        if isinstance(node, ast.If) and is_main_guard(node):
            yield from _assignments(node.body)
        elif isinstance(node, ast.Assign):
            yield from ((ast.unparse(target), node) for target in node.targets)


def _mentions(node: ast.expr, name: str) -> bool:
    return any(getattr(each, "id", None) == name for each in ast.walk(node))
