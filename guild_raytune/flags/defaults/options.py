"""The defaults of options that a script declares one call at a time: argparse, click and absl."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from guild_raytune.core.source import Module, is_main_guard, keyword, literal, strings
from guild_raytune.core.values import Flags
from guild_raytune.flags.defaults import default
from guild_raytune.flags.defaults.code import Code, Function
from guild_raytune.flags.defaults.default import Defaults

_SWITCHES = {"store_true": False, "store_false": True}
_PARSED = r"(\w*args|opts?)"
_SETS_EACH = re.compile(rf"setattr\({_PARSED}, ")
_UPDATES = re.compile(rf"(vars\({_PARSED}\)|{_PARSED}\.__dict__)\.update\((\*\*)?[\w.]+[()]")
_ABSL_KINDS = {"float": "float", "integer": "int", "bool": "bool", "boolean": "bool"}


def argparse(code: Code, arguments: list[str], beside_file: bool = False) -> Defaults:
    """With `beside_file`, an unknown mapping in `set_defaults` is taken for that config file."""
    for call in code.calls("parse_args|parse_known_args"):
        if isinstance(keyword(call, "args", 0), ast.List) and not _is_conditional(code, call):
            return {}  # it parses a list of its own, and not the command line
    settings: Flags = {}
    is_known = True
    for call in (c for c in code.calls("set_defaults") if _is_chosen(code, c, arguments)):
        for each in call.keywords:
            own = {each.arg: code.value(each.value)} if each.arg else code.mapping(each.value)
            settings |= dict.fromkeys(own) if _is_conditional(code, call) else own
            is_known &= bool(own) or beside_file or _is_conditional(code, call)
    found = []
    for call in code.calls("add_argument"):
        action = code.value(keyword(call, "action"))
        if not (names := _names(call)) or not _is_chosen(code, call, arguments):
            continue
        if action not in (None, "store", *_SWITCHES):
            continue
        written = keyword(call, "default")
        value = code.value(written) if written else _SWITCHES.get(action)
        dest = code.value(keyword(call, "dest")) or names[0].replace("-", "_")
        found.append(_option(code, call, names, settings.get(dest, value) if is_known else None))
    return _agreed(found)


def are_replaced(code: Code) -> bool:
    """Whether it lays a whole mapping, such as a config file's, over its options' defaults."""
    if any(not each.arg for call in code.calls("set_defaults") for each in call.keywords):
        return True
    for call in code.calls("setattr|update"):
        _statement, around, *_ = code.ancestors(call)
        is_for_each_key = isinstance(around, ast.For) and _SETS_EACH.match(ast.unparse(call))
        if is_for_each_key or _UPDATES.match(ast.unparse(call)):
            return True
    return False


def _is_conditional(code: Code, node: ast.AST) -> bool:
    tests = (a for a in code.ancestors(node) if isinstance(a, ast.If | ast.IfExp | ast.Try))
    return not all(map(is_main_guard, tests))


def _is_chosen(code: Code, call: ast.Call, arguments: list[str]) -> bool:
    """Whether the call is for the main parser, or for the subcommand that the arguments name."""
    owner = code.resolve(getattr(call.func, "value", None))
    if not isinstance(owner, ast.Call):
        return True
    if code.name(owner.func).endswith(".add_parser"):
        return code.value(keyword(owner, "name", 0)) in arguments
    return not code.name(owner.func).endswith("_group") or _is_chosen(code, owner, arguments)


def click(code: Code, arguments: list[str]) -> Defaults:
    command, found = chosen_command(code, arguments), []
    for call in code.calls(r"click\.option"):
        if command and call in command.decorator_list and (names := _names(call)):
            written = keyword(call, "default")
            is_switch = code.value(keyword(call, "is_flag")) or "/" in "".join(strings(call))
            value = False if is_switch and not written else code.value(written)
            found.append(_option(code, call, names, value))
    return _agreed(found)


def chosen_command(code: Code, arguments: list[str]) -> Function | None:
    """Of the commands of click or typer, the one that the arguments name, or else the only one."""
    commands = {}
    for function in (node for node in code.reached if isinstance(node, Function)):
        for each in function.decorator_list:
            if isinstance(each, ast.Call) and code.name(each.func).endswith(".command"):
                name = code.value(keyword(each, "name", 0)) or function.name.replace("_", "-")
                commands[function] = name
    named = [function for function, name in commands.items() if name in arguments]
    if not named and not code.calls(r"click\.group|add_typer|callback"):
        named = [f for f in commands if code.module(f) is code.main] or list(commands)
    return named[0] if len(named) == 1 else None


def absl(code: Code, given: Flags) -> Defaults:
    found = []
    for call in code.calls(r"DEFINE_(float|integer|bool|boolean|string|enum)"):
        name, kind = code.value(keyword(call, "name", 0)), code.name(call.func).rpartition("_")[2]
        value = code.value(keyword(call, "default", 1))
        for change in code.calls("set_default"):
            is_named = code.value(keyword(change, "name", 0)) == name
            if is_named or call in map(code.resolve, change.args):
                value = code.value(keyword(change, "value", 1))
        text = code.value(keyword(call, "help", 3 if kind == "enum" else 2))
        if isinstance(name, str):
            found.append((name, default.of(value, text, _ABSL_KINDS.get(kind, "str"))))
    for call in code.calls("DEFINE_config_file"):
        name = code.value(keyword(call, "name", 0))
        file = given.get(name) or code.value(keyword(call, "default", 1))
        found += _config_dict(code, name, file)
    return _agreed(found)


def _config_dict(code: Code, flag: str, file: object) -> Iterator[tuple[str, default.Default]]:
    """What the file of an ml_collections flag assigns, as in `config.lr = 0.1`."""
    module = Module.read(code.root / str(file))
    for node in module.nodes if module else ():
        for target in getattr(node, "targets", ()):
            owner, dot, name = ast.unparse(target).partition(".")
            if dot and owner in ("config", "cfg") and isinstance(node, ast.Assign):
                yield f"{flag}.{name}", default.of(literal(node.value))


def variables(code: Code) -> Defaults:
    """The environment variables that a script reads. `pass-as=env` also sets each in capitals."""
    found = []
    for call in code.calls(r"os\.environ\.get|os\.getenv"):
        name, value = code.value(keyword(call, "key", 0)), code.value(keyword(call, "default", 1))
        if isinstance(name, str) and value is not None:
            around = ast.unparse(getattr(next(code.ancestors(call)), "func", call))
            kind = around if around in default.KINDS else None
            name = name.lower() if name.isupper() else name
            found.append((name, default.of(None, kind=kind).with_text(str(value))))
    return _agreed(found)


def _names(call: ast.Call) -> list[str]:
    """The first long one comes first, since Guild names the flag after it."""
    options = [text.partition("/")[0].strip() for text in strings(call) if text.startswith("-")]
    return [each.lstrip("-") for each in sorted(options, key=lambda o: not o.startswith("--"))]


def _option(
    code: Code, call: ast.Call, names: list[str], value: object
) -> tuple[str, default.Default]:
    written = ast.unparse(declared) if (declared := keyword(call, "type")) else ""
    kind = re.match(r"(?:click\.)?(float|int|bool|str)(?:range\(.*|ing)?$", written.lower())
    if written and not kind and isinstance(value, str) and "Choice" not in written:
        value = None  # a function of the script's makes something else of that text
    found = default.of(value, code.value(keyword(call, "help")), kind[1] if kind else None)
    if isinstance(declared, ast.Call) and code.name(declared.func).endswith("Range"):
        low, high = keyword(declared, "min", 0), keyword(declared, "max", 1)
        found = found.with_limits(code.value(low), code.value(high))
    return names[0], replace(found, aliases=tuple(names[1:]))


def _agreed(found: Iterable[tuple[str, default.Default]]) -> Defaults:
    """An option that is declared twice, with two defaults, has an unknown one."""
    agreed: Defaults = {}
    for name, each in found:
        if agreed.setdefault(name, each).value != each.value:
            agreed[name] = replace(each, value=None)
    return agreed
