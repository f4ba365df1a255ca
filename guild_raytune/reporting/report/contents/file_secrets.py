"""Finds the secrets in a file that only its structure shows, such as the default of an option."""

import ast
import re
import warnings
from collections.abc import Iterator
from pathlib import PurePath

from guild_raytune.core import privacy, secret_names, secret_text
from guild_raytune.core.secret_names import Kind
from guild_raytune.core.source import keyword
from guild_raytune.reporting.report.contents import file_kinds

Named = Iterator[tuple[str, str]]

_LOOKUPS = re.compile(r"get|getenv|setdefault|putenv|setenv|pop|set|DEFINE_string")
_DECLARATIONS = ("add_argument", "add_option", "option")
_DEFAULTS = ("Field", "field", "Option", "Argument", "SecretStr", "str")
# Neither a hash, which has one case, nor a class such as Wav2Vec2ForPreTraining.
_RANDOM = re.compile(r"(?!(?:[A-Z][a-z]{2,}|\d)+$)(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[A-Za-z\d]{20,100}")
_CONNECTS = re.compile(r"connect|FTP\w*|Session|\w*(?:Connection|API)")
_LIKE_A_PASSWORD = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[^\s.:]{8,}")  # and unlike a host
_LINE = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*(?!=)(["']?)(.+?)\2(?:[ \t]+#.*)?[ \t\r]*$""",
    re.MULTILINE,
)


def find(path: PurePath, text: str) -> Named:
    """Names and values. Of a notebook, `text` is one cell."""
    is_credentials = file_kinds.is_credentials(path)
    for name, value in _settings(path, text):
        if secret_text.is_reference(value):
            continue
        if secret_names.names_a_secret(name, value):
            yield name, value
        elif is_credentials and _may_be_a_secret(name, value):
            yield name or path.name, value


def _may_be_a_secret(name: str, value: str) -> bool:
    """In a file of credentials a value needs no telling name. But `val_loss` is still none."""
    if secret_names.is_description(name) or "://" in value or len(value) < 6:
        return False
    is_term = re.search("[_/.]", value) or secret_names.METRIC.search(value)
    is_name = is_term and secret_names.reads_as_a_name(value)
    return secret_names.fits(Kind.KEY, value) and not is_name


def _settings(path: PurePath, text: str) -> list[tuple[str, str]]:
    """A file that does not parse is left to the search of its text."""
    suffix = path.suffix.lower()
    try:
        if suffix in file_kinds.PYTHON:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of the script's own escape sequences
                tree = ast.parse(re.sub(r"(?m)^([ \t]*)[%!]\w.*", r"\1pass", text))
            return [each for node in ast.walk(tree) for each in _in_python(node)]
        if suffix in file_kinds.PARSED:
            return list(_flat("", file_kinds.documents(suffix, text), set()))
    except (SyntaxError, MemoryError, *file_kinds.PARSE_ERRORS):  # the first two are Python's
        return []
    if suffix == ".md" and not file_kinds.is_credentials(path):
        return list(_in_tables(text))
    if file_kinds.is_environment(path) or suffix in (".ini", ".cfg", ".conf", ".properties"):
        return [(name, value) for name, _, value in _LINE.findall(text)]
    return list(_in_lines(text)) if file_kinds.is_credentials(path) else []


def _in_tables(text: str) -> Named:
    """Each cell of a Markdown table, named by its column."""
    for table in re.findall(r"(?m)(?:^\|.*\n?){3,}", text):
        head, _, *rows = ([c.strip(" `*") for c in row.split("|")] for row in table.splitlines())
        for row in rows:
            yield from zip(head, row, strict=False)


def _in_lines(text: str) -> Named:
    """As in token.txt, .netrc and .pgpass, where the secret ends the line."""
    for line in text.splitlines():
        if setting := _LINE.match(line):
            yield setting[1], setting[3]
        elif login := re.search(r"\bpassword\s+(\S+)", line):
            yield "password", login[1]
        elif not re.match(r"\s*(?:#|\[|-----|machine |login |$)", line):
            yield "", re.split(r"[\s:]", line.strip())[-1]


def _flat(name: str, content: object, seen: set[int]) -> Named:
    """`seen` keeps YAML's aliases from being followed without end."""
    if not isinstance(content, dict | list):
        yield name, str(content)
        return
    if id(content) in seen:
        return
    seen.add(id(content))
    if isinstance(content, list):
        for item in content:
            yield from _flat(name, item, seen)
        return
    declared, env = content.get("env-secrets"), content.get("env")
    if isinstance(declared, list) and isinstance(env, dict):  # any operation of a guild.yml
        yield from ((f"{key} (a secret)", str(env[key])) for key in env if key in declared)
    for key, item in content.items():
        if key in ("value", "default"):  # as in Kubernetes, and in the flags of guild.yml
            yield from _flat(str(content.get("name", name)), item, seen)
        elif key not in ("description", "help"):
            yield from _flat(f"{name}.{key}".lstrip("."), item, seen)


def _in_python(node: ast.AST) -> Named:
    match node:
        case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values)):
            for target, item in zip(names, values, strict=False):
                yield from _literals(_name(target), item)
        case ast.Assign(targets=targets, value=value):
            for target in targets:
                yield from _literals(_name(target), value)
        case ast.AnnAssign(target=variable, value=ast.expr() as value):
            yield from _literals(_name(variable), value)
        case ast.keyword(arg=str(name), value=value):
            yield from _literals(name, value)
        case ast.Dict():
            yield from _literals("", node)
        case ast.arguments():
            parameters = reversed([*node.posonlyargs, *node.args, *node.kwonlyargs])
            defaults = reversed([*node.defaults, *node.kw_defaults])
            for parameter, default in zip(parameters, defaults, strict=False):
                yield from _literals(parameter.arg, default)
        case ast.Call(func=function, args=[first, *others]):
            called = _name(function)
            if called in _DECLARATIONS:
                name = max(map(_name, node.args), key=len).lstrip("-")
                yield from _literals(name, keyword(node, "default"))
            elif _LOOKUPS.fullmatch(called) and isinstance(first, ast.Constant):
                yield from _literals(
                    _name(first), others[0] if others else keyword(node, "default")
                )
            elif called.endswith("Auth") or called == "login":
                name = "password" if others else "auth_token"
                yield from _literals(name, node.args[-1])
            elif called.startswith("set") and secret_names.kind(called):
                yield from _literals(called, node.args[-1])
            else:
                yield from _in_arguments(called, node.args)


def _in_arguments(called: str, arguments: list[ast.expr]) -> Named:
    """Unlike a setter, `get_secret("db")` may take a name, so the value must look like a key."""
    for place, argument in enumerate(arguments):
        value = _name(argument) if isinstance(argument, ast.Constant) else ""
        is_login = place > 0 and _CONNECTS.fullmatch(called) and _LIKE_A_PASSWORD.fullmatch(value)
        is_named = secret_names.kind(called) > Kind.TERM and secret_names.fits(Kind.MAYBE, value)
        if is_named or is_login or _RANDOM.fullmatch(value):
            yield f"{called} (a secret)", value


def _name(node: ast.AST | None) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Constant(value=str(name)):
            return name
        case ast.Subscript(slice=key):
            return _name(key)
    return ""


def _literals(name: str, node: ast.AST | None) -> Named:
    """The constants that an expression may give."""
    match node:
        case ast.Constant(value=str(text)):
            yield name, text
        case ast.Constant(value=bytes(data)):
            yield name, data.decode(errors="replace")
        case ast.Constant(value=int(number)) if privacy.is_password(name):
            yield name, str(number)
        case ast.Tuple(elts=[_, password]) if name == "auth":
            yield from _literals("password", password)
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.BoolOp(values=items):
            for item in items:
                yield from _literals(name, item)
        case ast.IfExp(body=first, orelse=second):
            yield from _literals(name, first)
            yield from _literals(name, second)
        case ast.Dict(keys=keys, values=items):
            for key, item in zip(keys, items, strict=True):
                yield from _literals(f"{name}.{_name(key)}".strip("."), item)
        case ast.Call(func=function, args=given) if _name(function) in _DEFAULTS:
            yield from _literals(name, given[0] if given else keyword(node, "default"))
        case ast.Call(func=function, args=[_, default]) if _LOOKUPS.fullmatch(_name(function)):
            yield from _literals(name, default)
