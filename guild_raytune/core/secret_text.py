"""Finds the secrets that a text gives away by naming them: settings, options, URLs and headers."""

import enum
import re
from collections.abc import Iterator
from typing import NamedTuple

from guild_raytune.core import secret_names
from guild_raytune.core.secret_names import Kind


class Style(enum.Enum):
    """Says what a value without quotes is."""

    SETTINGS = enum.auto()  # a value, as in config files, shell scripts and output
    PROSE = enum.auto()  # often the start of a sentence, as in `password: The user's password`
    CODE = enum.auto()  # an expression


class Found(NamedTuple):
    start: int
    end: int
    name: str


# Most lines of a log name no secret, and only those with one of these words are searched.
_HINTED_LINE = re.compile(
    r"(?im)^.*(?:pass|ps?w|appid|sessionid|secret|token|key|auth|cred|pat|dsn|cookie|webhook|sig).*"
)
_NAMED = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{2,80})(?P<sign>
        \\?["']?\]?[ \t]*(?:=>|:=|==?|<-|:-(?=\S)|:\*\*(?=[ ])|(?:\*\*)?:(?!//))[ \t]*
        | ["'],[ \t]*(?=["'])
        | [ \t]+(?:is[ \t]+)?
    )""",
    re.VERBOSE,
)
_QUOTED = re.compile(
    r"""(?:SecretStr\(|[bru])?(?P<quote>\"{3}|'{3}|\\?["'])
        (?P<value>(?:''(?=[^\s,)\]}])|\\.|[^\\\n]){0,4096}?)(?P=quote)(?!')""",
    re.VERBOSE,
)
_TUPLE = re.compile(r"""\s*(?:\w+, *)+\w+ *= *["'][^"']*["'], ?["']\S?$""")
_SCHEME = re.compile(r"(?:Bearer|Basic|Token|Digest) +", re.IGNORECASE)
_BARE = re.compile(r"""(?:(?![,;&][\w.-]{1,80}=)[^\s"'`])+""")  # up to the next setting
_BLOCK = re.compile(r"[|>][-+]?[ \t]*\r?\n(?P<value>([ \t]+)\S.*(?:\n\2.*)*)")
# After these the line goes on with something else: a comment, another setting or a metric.
_REST = re.compile(r"[ \t]+[#;|(]|,?[ \t]+[\w./-]+(?:[ \t]*[:=]|[ \t]+-?\d*\.\d)|,?[ \t\r]*$")
_REFERENCE = re.compile(
    r"\$[A-Z\d_]+|\$[a-z_]*(?:pass|pw|token|key|secret)[a-z_]*|\$[{(].*|\{[\w.\[\]'\"!:() ]*\}?"
    r"|\{\{.*|%(?:\(\w+\))?[sr]|<[^<>]*>?|\*+|[\[(]|\\n"
)
_EXPRESSION = re.compile(r"[A-Za-z_.]+[(\[](?:[\w.]*[)\]])?|str|int|bytes")  # as in a traceback
_SENTENCE = re.compile(r"(?:not|no|is|was|the|a|missing|required|invalid|set|unset)\b(?: |$)", re.I)
_LOGIN = re.compile(r"://(?P<user>[^/\s:@'\"]{0,256})(?::(?P<password>[^/\s'\"]{1,256}))?@")
_BEARER = re.compile(r"Bearer +([\w.~+/=-]{8,})")
_NAMED_FORMS = (
    re.compile(r"""\$\{(?:oc\.)?env:(\w+), *["']?([^}"'\n]+)"""),  # OmegaConf's fallback
    re.compile(r"\b((?:\w{1,20} )?\w{1,40})(?:\**:\**| is) +`([^`\s]+)`"),  # Markdown's inline code
)
# Neither Docker's `-p 80:80`, nor the code that follows the end of a string.
_ARGUMENT = r"""(?!\d+:\d|["'][\s+,)])["']?((?<=")[^"\n]+|(?<=')[^'\n]+|[^\s"'`;-][^\s"'`;]*)"""
_OPTIONS = r"(?: (?!-p )[^\s;|&]{0,200}){0,30}? "
# Here the place of a value says that it is a secret.
_PLACES = {
    "the password for curl": r"""curl [^\n]{0,500}?(?:-u|--user)[ =]["']?[^\s:]+:([^\s"']+)""",
    "the password of a command": rf"(?:(?:mysql|mariadb)\w*{_OPTIONS}-p|sshpass +-p *"
    r"|unzip +-P *"
    rf"|(?:(?<=\w )(?<!ssh )login|mongo\w*){_OPTIONS}-p +|redis-cli{_OPTIONS}-a +){_ARGUMENT}",
    "a piped password": rf"""echo +{_ARGUMENT}["']? *\|[^\n|]*"""
    r"(?:sudo -S|--password-stdin|chpasswd)",
    "the key of a login": r"""login(?: +--?\w[\w-]*(?:[ =]http\S+)?)* +["']?"""
    r"((?=[\w-]*\d)\w[\w-]{19,})(?!\.\w)",
    "the password of a login": r"""(?:[Ll]ogin: +\S+ / |["']\w+/(?=[^\s@/"']+@[\w.-]+:\d))"""
    r"""([^\s@"'`]+)""",
    "the token of a bot": r"/bot\d+:([\w-]{20,})",
    "the token of a webhook": r"https://(?:hooks\.|[\w./-]{1,80}/(?:web)?hooks?/)(?:[\w.@-]+/)*"
    r"((?=[\w-]*[A-Z\d])[\w-]{20,})",
}
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\n)*"
    r"((?=[A-Za-z])(?:(?!-----)[\w+/=:,\s\\-])+)"
)


def find(text: str, style: Style = Style.SETTINGS) -> list[Found]:
    """In order, and without overlaps."""
    kept: list[Found] = []
    for found in sorted(
        [*_named(text, style), *_in_special_forms(text)], key=lambda f: (f.start, -f.end)
    ):
        if not kept or found.start >= kept[-1].end:
            kept.append(found)
        elif found.end > kept[-1].end:
            kept[-1] = kept[-1]._replace(end=found.end)
    return kept


def is_reference(value: str) -> bool:
    """Whether it stands for a secret that is kept elsewhere, as `${TOKEN}` and `HF_TOKEN` do."""
    is_variable = re.fullmatch(r"[A-Z]+(?:_[A-Z]+)+", value) and secret_names.kind(value)
    return bool(is_variable or _REFERENCE.fullmatch(value))


def _in_special_forms(text: str) -> Iterator[Found]:
    for login in _LOGIN.finditer(text):
        if login["password"] and not is_reference(login["password"]):
            yield Found(*login.span("password"), "the password in a URL")
        if len(login["user"]) >= 16 and secret_names.fits(Kind.MAYBE, login["user"]):
            yield Found(*login.span("user"), "the token in a URL")
    for bearer in _BEARER.finditer(text):
        if secret_names.is_distinctive(bearer[1]) and not bearer[1].rstrip(".").isalpha():
            yield Found(*bearer.span(1), "a bearer token")
    for form in _NAMED_FORMS:
        for pair in form.finditer(text):
            name, value = pair.groups()
            is_literal = not (is_reference(value) or _EXPRESSION.fullmatch(value))
            if is_literal and secret_names.names_a_secret(name, value):
                yield Found(*pair.span(2), name)
    for name, pattern in _PLACES.items():
        for place in re.finditer(pattern, text):
            if not is_reference(place[1]):
                yield Found(*place.span(1), name)
    for key in _PRIVATE_KEY.finditer(text):
        yield Found(key.start(1), key.start(1) + len(key[1].rstrip()), "a private key")


def _named(text: str, style: Style) -> Iterator[Found]:
    done = 0
    for line in map(re.Match.span, _HINTED_LINE.finditer(text)):
        for named in _NAMED.finditer(text, *line):
            name = named["name"].lstrip("-")
            kind = secret_names.kind(name)
            if kind == Kind.NONE or named.start() < done:
                continue
            if not (span := _value(text, named, line, style)):
                continue
            start, end = span
            if scheme := _SCHEME.match(text, start, end):
                start = scheme.end()
            if secret_names.fits(kind, value := text[start:end]) and not is_reference(value):
                done = end
                yield Found(start, end, name)


def _value(
    text: str, named: re.Match[str], line: tuple[int, int], style: Style
) -> tuple[int, int] | None:
    """The span of the value that follows a name, or None if no value follows."""
    sign, start = named["sign"], named.end()
    is_option = named["name"].startswith("--")
    is_assigned = bool(re.search("[=:<]", sign))
    if "," in sign and not is_option:  # a list of names
        return None
    if quoted := _QUOTED.match(text, start, line[1]):
        opening = text[named.start() - 1 : named.start()]
        closes_the_name = opening == quoted["quote"] and opening not in sign  # input("Password: ")
        if closes_the_name or re.match(r"\s*[,+)%.]\s|[,)]|\s", quoted["value"]):
            return None
        if style == Style.CODE and _TUPLE.match(text, line[0], quoted.end() + 3):
            return None  # the first value belongs to the first name
        if is_assigned or is_option or _is_unlike_prose(quoted["value"]):
            return quoted.span("value")
        return None
    if block := _BLOCK.match(text, start):
        return block.end(2), block.end("value")
    if not (span := _bare_value(text, named, line, style)):
        return None
    value = text[slice(*span)]
    if style == Style.CODE:
        is_pin = is_assigned and value.isdigit() and secret_names.kind(named["name"]) >= Kind.PASS
        return span if is_pin else None
    if is_option and not is_assigned:
        is_sentence = _SENTENCE.match(value) or (style == Style.PROSE and value.isupper())
        return None if value.startswith("-") or is_sentence else span
    if (is_assigned or style == Style.SETTINGS) and _is_a_pair(text[slice(*line)], value):
        return span
    if not is_assigned or (style == Style.PROSE and sign != "="):
        return span if _is_unlike_prose(value) else None
    return None if sign != "=" and _SENTENCE.match(value) else span


def _bare_value(
    text: str, named: re.Match[str], line: tuple[int, int], style: Style
) -> tuple[int, int] | None:
    sign, start = named["sign"], named.end()
    if scheme := _SCHEME.match(text, start, line[1]):
        start = scheme.end()
    if not (bare := _BARE.match(text, start, line[1])):
        return None
    before = text[max(line[0], named.start() - 200) : named.start()]
    is_whole_line = not before.strip(" \t-") and sign.strip() in (":", "=") and sign != "="
    if style == Style.SETTINGS and is_whole_line:
        rest = _REST.search(text, bare.end() - 1, min(line[1], start + 4096))
        return start, rest.start() if rest else bare.end()
    value = bare[0]
    if before.endswith(("?", "&")):
        value = value.partition("&")[0]
    if is_reference(value) or _EXPRESSION.fullmatch(value):
        return None
    is_enclosed = any(bracket in before for bracket in "([{")
    return start, start + len(value.rstrip(",;\\)]}" if is_enclosed else ",;\\"))


def _is_a_pair(line: str, value: str) -> bool:
    """Whether the line is just a password's name and its value, as in `ENV DB_PASSWORD x`."""
    words = line[:1000].lstrip("# ").removeprefix("ENV ").split()
    if words[1:] != [value] or _SENTENCE.match(value):
        return False
    return secret_names.kind(words[0]) == Kind.PASSWORD


def _is_unlike_prose(value: str) -> bool:
    has_digit = any(character.isdigit() for character in value)
    return has_digit and secret_names.is_distinctive(value) and not re.search("[=(]", value[:-2])
