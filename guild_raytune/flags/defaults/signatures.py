"""The defaults where options are made of a function's or a class's parameters."""

import ast
import itertools
from dataclasses import replace

from guild_raytune.core.source import keyword
from guild_raytune.core.values import Flags
from guild_raytune.flags.defaults import config_files, fields, options
from guild_raytune.flags.defaults.code import Code, Function, Target
from guild_raytune.flags.defaults.default import Defaults

NESTING = 5


def typer(code: Code, arguments: list[str]) -> Defaults:
    if call := only(code, r"typer\.run"):
        command = code.resolve(keyword(call, "function", 0))
    else:
        command = options.chosen_command(code, arguments)
    declared = fields.declared(code, command)
    # Without a default or `Option`, a parameter is a positional argument.
    named = {name for name, each in declared.items() if each.value or any(each.calls)}
    return {name: each for name, each in fields.defaults(code, command).items() if name in named}


def fire(code: Code, arguments: list[str]) -> Defaults:
    if not (call := only(code, r"fire\.Fire")):
        return {}
    written = keyword(call, "component", 0)
    target: Target = code.resolve(written) if written else code.module(call).path.with_suffix("")
    found = fields.defaults(code, target) if isinstance(target, ast.ClassDef) else {}
    words = list(itertools.takewhile(lambda word: not word.startswith(("-", "$")), arguments))
    while words and not isinstance(target, Function):
        target = code.member(target, words.pop(0).replace("-", "_"))
    if not isinstance(target, Function):
        return found
    filled = list(fields.declared(code, target))[: len(words)]
    return found | {n: d for n, d in fields.defaults(code, target).items() if n not in filled}


def tyro(code: Code, _arguments: list[str]) -> Defaults:
    if not (call := only(code, r"tyro\.cli")):
        return {}
    written = keyword(call, "f", 0)
    while isinstance(written, ast.Subscript) and "conf" in code.name(written.value):
        written = written.slice
    found = fields.defaults(code, code.resolve(written), NESTING)
    if instance := keyword(call, "default"):
        found = fields.defaults(code, code.resolve(instance), NESTING) or fields.unknown(found)
    if "OmitArgPrefixes" in ast.unparse(call):
        return {name.rpartition(".")[2]: each for name, each in found.items()}
    has_omissions = b"OmitArgPrefixes" in code.module(call).text
    return {name: each for name, each in found.items() if not (has_omissions and "." in name)}


def huggingface(code: Code, arguments: list[str], config: object) -> Defaults:
    call = only(code, "HfArgumentParser|TrlParser")
    if not code.calls(r"parse_(known_)?args\w*"):
        return {}
    # Such a script reads a file in place of its options, but only while that is its one argument.
    if not call or (len(arguments) == 1 and arguments[0].endswith((".json", ".yaml", ".yml"))):
        return {}
    written = code.resolve(keyword(call, "dataclass_types", 0))
    found: Defaults = {}
    for kind in written.elts if isinstance(written, ast.Tuple | ast.List) else [written]:
        found |= fields.defaults(code, code.resolve(kind))
    if config and code.calls("parse_args_and_config"):  # TRL's file stands in for the defaults
        read = config_files.read(code.root / str(config))
        for name in read.keys() & found.keys():
            found[name] = replace(found[name].with_value(read[name].value), is_inherited=False)
        return found if read else fields.unknown(found)
    return found


def constructors(code: Code, flags: Flags) -> Defaults:
    """For `raytune:train`. A plain name goes to both the model and the data, if both take it."""
    taken = {}
    for role in ("model", "data"):
        kind = code.imported(str(flags.get(role) or "").replace(":", "."), code.main.tree)
        taken[role] = fields.defaults(code, kind)
    found: Defaults = {}
    for role, own in taken.items():
        for name, each in own.items():
            if all(other.get(name, each).value == each.value for other in taken.values()):
                found[name] = replace(each, aliases=(f"model.{name}", f"data.{name}"))
            else:
                found[f"{role}.{name}"] = each
    return found


def only(code: Code, pattern: str) -> ast.Call | None:
    """The one call of that function, in the main file if there is any."""
    calls = code.calls(pattern)
    calls = [call for call in calls if code.module(call) is code.main] or calls
    return calls[0] if len(set(map(ast.unparse, calls))) == 1 else None
