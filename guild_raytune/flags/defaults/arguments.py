"""What a command's own words, such as `--lr 0.1`, make of a script's defaults."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from guild_raytune.core.values import Flags
from guild_raytune.flags.defaults.default import Default, Defaults, name_in
from guild_raytune.plan.notation import parse_dimension

_OPTION = re.compile(r"--?([A-Za-z][\w.-]*)(?:=(.*))?", re.DOTALL)
_OVERRIDE = re.compile(r"\+{0,2}([A-Za-z_][\w./@-]*)=(.*)", re.DOTALL)
_PLACEHOLDER = re.compile(r"\$?\{([A-Za-z_][\w.-]*)\}")


def options(words: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each option's name, with the words that follow it."""
    for at, word in enumerate(words):
        if option := _OPTION.fullmatch(word):
            following = list(itertools.takewhile(_is_value, words[at + 1 :]))
            yield option[1], following if option[2] is None else [option[2]]


def _is_value(word: str) -> bool:
    return not (word.startswith(("--", "${flag_args}")) or _OPTION.fullmatch(word))


def positional(words: list[str]) -> list[str]:
    """Those that are neither an option nor the word after one."""
    pairs = zip(["", *words], words, strict=False)
    return [w for before, w in pairs if w[:1] != "-" and (before[:1] != "-" or "=" in before)]


def overrides(words: list[str]) -> Iterator[tuple[str, list[str]]]:
    matches = filter(None, map(_OVERRIDE.fullmatch, words))
    return ((match[1], [match[2]]) for match in matches)


def laid_over(found: Defaults, written: Iterator[tuple[str, list[str]]]) -> Defaults:
    found = dict(found)
    for spelling, texts in written:
        if not texts:
            found |= _switched(found, spelling)
            continue
        # argparse takes any start of a name that is not in doubt.
        longer = [name for name in found if len(spelling) > 1 and name.startswith(spelling)]
        name = name_in(found, spelling) or (longer[0] if len(longer) == 1 else spelling)
        own = found.pop(name, Default(None))
        if placeholder := _PLACEHOLDER.fullmatch(texts[0]):
            found[placeholder[1]] = own
        elif "${" in texts[0] or _PLACEHOLDER.search(texts[0]):
            continue
        elif len(texts) > 1 and not own.kind:  # a list, or a value and a positional argument
            found[name] = replace(own, value=None)
        elif name != spelling or len(name) > 1 or own.kind:  # `-x` may have no `--x`
            found[name] = own.with_text(texts[0])
    return found


def _switched(found: Defaults, spelling: str) -> Defaults:
    if name := name_in(found, spelling):
        return {name: replace(found[name], value=True if found[name].value is False else None)}
    name = name_in(found, re.sub(r"(^|\.)no[-_]?", r"\1", spelling))
    return {name: replace(found[name], value=False)} if name else {}


def filled(words: list[str], flags: Flags) -> list[str]:
    """With the values of those flags in their placeholders."""
    return [_PLACEHOLDER.sub(lambda at: str(flags.get(at[1], at[0])), word) for word in words]


def fixed(flags: Flags) -> Flags:
    """Those that have the same value in every trial."""
    single = {n: v[0] for n, v in flags.items() if isinstance(v, list) and len(v) == 1}
    return single | {name: value for name, value in flags.items() if is_single(name, value)}


def is_single(name: str, value: object) -> bool:
    return not (value is None or isinstance(value, list) or parse_dimension(name, value))
