"""click. Guild imports its flags itself, but does not know the second name of `--x/--no-x`."""

from collections.abc import Iterator

from guild_raytune.core.source import Module, keyword, literal, strings
from guild_raytune.flags.parsers.base import Declared, FlagParser, kind_of


class Click(FlagParser):
    name = title = "click"
    is_imported_by_guild = True
    lists = "repeated"
    unknown_flag = "No such option"

    def is_used_by(self, module: Module) -> bool:
        return any(module.calls("click.option"))

    def declarations(self, module: Module) -> Iterator[tuple[str, Declared]]:
        for call in module.calls("click.option"):
            default = keyword(call, "default")
            for names in (text for text in strings(call) if text.startswith("-")):
                if "/" in names or literal(keyword(call, "is_flag")):
                    is_on = literal(default) is True
                    stored = keyword(call, "flag_value")
                    inverts = literal(stored) is False if stored else is_on and _inverts_default()
                    declared = switch(names, is_on, inverts)
                else:
                    lists = "repeated" if literal(keyword(call, "multiple")) else None
                    if keyword(call, "nargs"):
                        lists = "spread"
                    kind = kind_of(keyword(call, "type"), default) if default else "NoneType"
                    declared = Declared(names, lists=lists, kind=kind)
                yield declared.option or names, declared


def _inverts_default() -> bool:
    """Whether a lone name turns off a switch that is on by default. That depends on the version."""
    import click

    command = click.Command("", params=[click.Option(["--x"], is_flag=True, default=True)])
    return command.make_context("", ["--x"]).params["x"] is False


def switch(names: str, is_on_by_default: bool, turns_off: bool = False) -> Declared:
    """`names` is `--x/--no-x`, or a lone name. That turns the switch on, unless it `turns_off`."""
    first, _, second = (name.strip() for name in names.partition("/"))
    if second:
        return Declared(first, [first], [second])
    if turns_off:
        return Declared(first, [], [first])
    return Declared(first, [], None) if is_on_by_default else Declared(first, [first], [])
