"""argparse. Guild imports its flags itself, unless the parser lies outside the main file."""

import ast
import re
from collections.abc import Iterator, Sequence

from guild_raytune.core.source import Module, keyword, literal, strings
from guild_raytune.core.variables import UNKNOWN, value_of
from guild_raytune.flags.parsers.base import Declared, FlagParser, key, kind_of

# By these, a config file gives values to the options that the command line leaves out.
_OTHER_DEFAULTS = re.compile(
    rb"set_defaults\(\s*\*\*|namespace=|fromfile_prefix|configargparse|\bin sys\.argv"
)


class Argparse(FlagParser):
    name = title = "argparse"
    is_imported_by_guild = True

    def is_used_by(self, module: Module) -> bool:
        return "argparse" in module.imports or any(module.calls(".add_argument"))

    def declarations(self, module: Module) -> Iterator[tuple[str, Declared]]:
        for call in module.calls(".add_argument"):
            for option in (text for text in strings(call) if text.startswith("-")):
                yield option, _declared(option, call, module)


def fixed_defaults(modules: Sequence[Module]) -> set[str]:
    """The keys of the options whose default is written out, and is not replaced before parsing."""
    fixed, unfixed = set[str](), set[str]()
    for module in modules:
        is_parsed_twice = len(list(module.calls(".parse_args", ".parse_known_args"))) > 1
        if is_parsed_twice or _OTHER_DEFAULTS.search(module.text):
            return set()
        for call in module.calls(".add_argument"):
            default, names = keyword(call, "default"), {*map(key, strings(call))}
            names.update(filter(None, [literal(keyword(call, "dest"))]))
            (unfixed if default and value_of(default) is UNKNOWN else fixed).update(names)
        unfixed.update(str(k.arg) for call in module.calls(".set_defaults") for k in call.keywords)
    return fixed - unfixed


def _declared(option: str, call: ast.Call, module: Module) -> Declared:
    action, type_, default = (keyword(call, name) for name in ("action", "type", "default"))
    action_name = literal(action) or (ast.unparse(action) if action else "")
    if action_name == "store_true":
        return Declared(option, [option], None if literal(default) else [])
    if action_name == "store_false":  # as in Guild, the flag's value is the one that is stored
        return Declared(option, [], [option])
    if action_name.endswith("BooleanOptionalAction"):
        return Declared(option, [option], [f"--no-{option[2:]}"])
    if type_ and ast.unparse(type_) == "bool":  # bool("false") is True
        return Declared(option, [option, "1"], [option, ""])
    if type_ and type(literal(default)) is bool:  # a function that reads a word
        on, off = ("true", "false") if _reads_small_letters(type_, module) else ("True", "False")
        return Declared(option, [option, on], [option, off])
    lists = "repeated" if action_name == "append" else None
    if literal(keyword(call, "nargs")) not in (None, "?"):
        lists = "spread"
    kind = kind_of(type_, default) if default else "NoneType"
    is_converted = type_ and ast.unparse(type_) in ("int", "float") and not action
    return Declared(option, lists=lists, kind=kind, keeps_default=bool(is_converted))


def _reads_small_letters(type_: ast.expr, module: Module) -> bool:
    """Nearly all do, but `eval` and `lambda text: text == "True"` do not."""
    defined = (n for n in module.nodes if isinstance(n, ast.FunctionDef))
    code = ast.unparse(next((n for n in defined if n.name == ast.unparse(type_)), type_))
    return "'true'" in code or not ("'True'" in code or "eval" in code)
