"""Reads a function's parameters, or a class's, as flags."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from guild_raytune.core.source import Module, keyword
from guild_raytune.flags.defaults import default, scopes
from guild_raytune.flags.defaults.code import Code, Function, Target
from guild_raytune.flags.defaults.default import Default, Defaults

_RECORD_DECORATOR = re.compile(r"dataclass|attrs?\.|define|frozen")
_RECORD_BASES = ("BaseModel", "BaseSettings", "NamedTuple")
_NO_OPTION = re.compile(
    r"\b(ClassVar|Suppress|Fixed|Positional\w*|Argument\(|init=False|arg\(name=)"
)
_TYPE = re.compile(r"(?:[\w.]*(?:Annotated|Optional|Union)\[|None \| |')*(float|int|bool|str)\b")


@dataclass(frozen=True)
class Field:
    node: ast.arg | ast.AnnAssign
    value: ast.expr | None  # its default, as it is written

    @property
    def calls(self) -> Iterator[ast.Call]:
        """Such as `field(...)` and `typer.Option(...)`."""
        parts = filter(None, (self.node.annotation, self.value))
        return (node for part in parts for node in ast.walk(part) if isinstance(node, ast.Call))


def declared(code: Code, owner: Target) -> dict[str, Field]:
    """What a function or a class can be called with."""
    if isinstance(owner, ast.ClassDef) and is_record(code, owner):
        return {
            ast.unparse(node.target): Field(node, node.value)
            for kind in list(code.lineage(owner))[::-1]
            for node in kind.body
            if isinstance(node, ast.AnnAssign) and _adds_fields(code, kind)
        }
    if isinstance(owner, ast.ClassDef):
        owner = code.member(owner, "__init__")
    if not isinstance(owner, Function):
        return {}
    pairs = scopes.signature(owner.args)
    return {
        each.arg: Field(each, value) for each, value in pairs if each.arg not in ("self", "cls")
    }


def is_record(code: Code, kind: ast.ClassDef) -> bool:
    """Whether its fields make its constructor, as a dataclass's do."""
    for each in code.lineage(kind):
        if any(getattr(node, "name", None) == "__init__" for node in each.body):
            return False
        if _adds_fields(code, each):
            return True
    return False


def _adds_fields(code: Code, kind: ast.ClassDef) -> bool:
    if any(_RECORD_DECORATOR.search(ast.unparse(each)) for each in kind.decorator_list):
        return True
    bases = (base for each in code.lineage(kind) for base in each.bases)
    return any(ast.unparse(base).endswith(_RECORD_BASES) for base in bases)


def defaults(code: Code, owner: Target, depth: int = 0) -> Defaults:
    """`owner` may be a call, such as `Config(lr=0.1)`. Down to `depth`, a field that is a
    dataclass gives dotted names."""
    call = owner if isinstance(owner, ast.Call) else None
    found: Defaults = {}
    fields = declared(code, code.resolve(call.func) if call else owner)
    for position, (name, field) in enumerate(fields.items()):
        written = [field.node.annotation, field.value]
        if name[0] == "_" or _NO_OPTION.search(" ".join(_without_texts(w) for w in written if w)):
            continue
        value = (keyword(call, name, position) if call else None) or field.value
        if inner := _record(code, field, value):
            nested = defaults(code, inner, depth - 1) if depth else {}
            is_known = not value or inner is code.resolve(value)
            found |= prefixed(name, nested if is_known else unknown(nested))
        else:
            found[name] = _default(code, name, field, value)
    return unknown(found) if call and not all(each.arg for each in call.keywords) else found


def prefixed(prefix: str, found: Defaults) -> Defaults:
    return {f"{prefix}.{name}": each for name, each in found.items()}


def unknown(found: Defaults) -> Defaults:
    return {name: replace(each, value=None) for name, each in found.items()}


def _without_texts(node: ast.expr) -> str:
    return re.sub(r"""'[^']*'|"[^"]*\"""", "", ast.unparse(node))


def _record(code: Code, field: Field, value: ast.expr | None) -> Target:
    """The dataclass that a field holds, or the call that makes it."""
    for found in (code.resolve(value), code.resolve(field.node.annotation)):
        kind = code.resolve(found.func) if isinstance(found, ast.Call) else found
        if isinstance(kind, ast.ClassDef) and is_record(code, kind):
            return found
    return None


def _default(code: Code, name: str, field: Field, value: ast.expr | None) -> Default:
    if isinstance(value, ast.Call) and code.name(value.func).endswith("Option"):
        value = keyword(value, "default", 0)
    written = ast.unparse(field.node.annotation) if field.node.annotation else ""
    kind = "float" if re.search(r"\bint(, | \| )float\b", written) else None
    if not kind and (found := _TYPE.match(written)):
        kind = found[1]
    own = code.value(value)
    result = default.of(None if own is ... else own, _help(code, name, field), kind)
    for call in field.calls:  # typer's, or pydantic's
        low = keyword(call, "min") or keyword(call, "ge")
        high = keyword(call, "max") or keyword(call, "le")
        if low or high:
            result = result.with_limits(code.value(low), code.value(high))
    texts = (code.value(each) for call in field.calls for each in call.args)
    aliases = tuple(text for text in texts if isinstance(text, str) and text.startswith("-"))
    return replace(result, is_inherited=code.is_installed(field.node), aliases=aliases)


def _help(code: Code, name: str, field: Field) -> object:
    for call in field.calls:
        written = keyword(call, "help") or keyword(call, "description")
        if text := written or code.member(keyword(call, "metadata"), "help"):
            return code.value(text)
    owner = next(a for a in code.ancestors(field.node) if isinstance(a, Function | ast.ClassDef))
    for before, after in zip(owner.body, owner.body[1:], strict=False):
        if before is field.node and isinstance(after, ast.Expr):
            return code.value(after.value)
    documented = re.search(
        rf"(?m)^\s*(?::param )?{name}\b[^:\n]*: *(.+)", ast.get_docstring(owner) or ""
    )
    return documented[1] if documented else comment(code.module(owner), field.node)


def comment(module: Module, node: ast.arg | ast.stmt) -> str:
    """The one at the end of the node's line."""
    line = module.text.splitlines()[(node.end_lineno or node.lineno) - 1]
    return line[node.end_col_offset :].partition(b"#")[2].decode(errors="replace").strip()
