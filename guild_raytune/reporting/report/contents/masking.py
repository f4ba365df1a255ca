"""Learns a report's secrets from all of its parts, and then masks each wherever it turns up."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import PurePath

from guild_raytune.core import privacy, secret_names, secret_text
from guild_raytune.core.secret_text import Style
from guild_raytune.reporting import formatting
from guild_raytune.reporting.report.contents import file_kinds, file_secrets, token_formats

PAGES = "the pages"
_MOST_LISTED = 20

# The strings and comments of Python and its like, and the shell lines of a notebook.
_TEXT_IN_CODE = re.compile(
    r"""(\"{3}(?s:.*?)\"{3}|'{3}(?s:.*?)'{3}|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
    r"|#.*|^[ \t]*[%!]\w.*)",
    re.MULTILINE,
)


class Masker:
    def __init__(self) -> None:
        self.masked: dict[str, set[str]] = defaultdict(set)  # the names of secrets, by place
        self._names: dict[str, str] = {}  # by value, longest first
        self._read: set[tuple[PurePath, int]] = set()

    def learn(self, secrets: Iterable[tuple[str, str]]) -> None:
        if found := privacy.spellings(secrets):
            self._names = dict(sorted((found | self._names).items(), key=lambda s: -len(s[0])))

    def learn_flags(self, flags: Iterable[tuple[str, object]]) -> None:
        distinct = {(name, repr(value)): value for name, value in flags}
        self.learn(s for (n, _), value in distinct.items() for s in privacy.secrets_in(n, value))
        self.learn(token_formats.find("\n".join(text for _, text in distinct)))

    def learn_text(self, text: str, style: Style = Style.SETTINGS) -> None:
        parts = [(text, style)]
        if style == Style.CODE:
            parts += [(_unquoted(part), Style.PROSE) for part in _TEXT_IN_CODE.findall(text)]
        self.learn(
            (name, part[start:end])
            for part, its_style in parts
            for start, end, name in secret_text.find(part, its_style)
        )
        self.learn(token_formats.find(text))

    def learn_file(self, path: PurePath, text: str) -> None:
        if (path, hash(text)) not in self._read:  # trials share their source
            self._read.add((path, hash(text)))
            self.learn(file_secrets.find(path, text))
            self.learn_text(text, file_kinds.style(path))

    def text(self, text: str, place: str = PAGES, style: Style = Style.SETTINGS) -> str:
        named = self._named(self.distinctive(text, place), place, style)
        return self._values(named, place, self._names)

    def file(self, path: PurePath, text: str, place: str) -> str:
        style = file_kinds.style(path)
        # A short number in a file is far more often a setting than the password's double.
        values = [value for value in self._names if len(value) >= 4 or not value.isdigit()]
        text = self._named(self.distinctive(text, place), place, style)
        if style != Style.CODE:
            return self._values(text, place, values)
        # Outside of strings and comments, a word that is also a password is just a name.
        parts = _TEXT_IN_CODE.split(text)
        for index in range(1, len(parts), 2):
            inner = _unquoted(parts[index])
            if inner in self._names:
                masked = self._values(inner, place, [inner])
            else:
                masked = self._values(self._named(inner, place, Style.PROSE), place, values)
            parts[index] = parts[index].replace(inner, masked, 1)
        return "".join(parts)

    def distinctive(self, text: str, place: str = PAGES) -> str:
        """Masks only what is a secret wherever it stands: no plain word, and no number."""
        return self._values(text, place, filter(secret_names.is_distinctive, self._names))

    def flag(self, name: str, value: object, place: str = PAGES) -> object:
        for secret, _ in privacy.secrets_in(name, value):
            self.masked[place].add(secret)
        return privacy.masked_flag(name, value, lambda text: self.text(text, place))

    def reveals(self, name: str, values: Iterable[float]) -> bool:
        """For a scalar. Only a constant can be a secret: a curve may pass through any number."""
        distinct = set(values)
        constant = distinct.pop() if len(distinct) == 1 else math.nan
        return privacy.reveals(name, constant, self._names)

    def name(self, name: str) -> str:
        """Masks the name of a file or of a secret, since a name may itself hold a secret."""
        return privacy.mask(name, list(filter(secret_names.is_distinctive, self._names)))

    def sentences(self, left_out: Mapping[str, str]) -> Iterator[str]:
        """Says what was masked or left out: names and places, and never a value."""
        for place, names in sorted(self.masked.items()):
            yield f"Masked in {self._listed([place])}: {self._listed(names)}"
        for reason in sorted(set(left_out.values())):
            places = [place for place, why in left_out.items() if why == reason]
            yield f"Left out ({reason}): {self._listed(places)}"

    def _listed(self, names: Collection[str]) -> str:
        shown = ", ".join(formatting.printable(self.name(n)) for n in sorted(names)[:_MOST_LISTED])
        more = len(names) - _MOST_LISTED
        return f"{shown} and {more:,} more" if more > 0 else shown

    def _named(self, text: str, place: str, style: Style) -> str:
        found = secret_text.find(text, style)
        for each in found:
            self.masked[place].add(each.name)
        return privacy.mask_found(text, found)

    def _values(self, text: str, place: str, values: Iterable[str]) -> str:
        for value in values:
            if value in text and (masked := privacy.mask(text, [value])) != text:
                self.masked[place].add(self._names[value])
                text = masked
        return text


def _unquoted(literal: str) -> str:
    return literal.strip(literal[0]) if literal[0] in "'\"" else literal
