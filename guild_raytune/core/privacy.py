"""Tells what is a secret, and masks it. Secrets reach trials, and are published nowhere."""

import functools
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote

from guild_raytune.core import secret_names, secret_text
from guild_raytune.core.secret_names import METRIC, Kind

MASK = "***"
CREDENTIAL_FILES = (
    *(".*", "*.env", "*.pem", "*.key", "id_*", "kaggle.json"),
    *("*secret*", "*credential*", "*password*", "*token", "*token.*", "*service?account*"),
)

_SHORTEST = 4  # a shorter value is masked only beside its name, unless it is a password
_WORD_START = r"(?:(?<!\w{0})|(?<=\dm{0})|(?<=\\[nt]{0}))"  # or after a colour, or a quoted newline
_AFTER_METRIC = re.compile(rf"{METRIC.pattern}[\s:=#\['\"]{{1,4}}$", re.IGNORECASE)
_BEFORE_NUMBER = re.compile(r"[ :='\"]{1,4}-?\d")


def is_secret(name: str, value: object, declared: Collection[str] = ()) -> bool:
    """`declared` holds the names in the operation's `env-secrets`."""
    return name in declared or any(secrets_in(name, value))


def public(env: Mapping[str, str], declared: Collection[str] = ()) -> dict[str, str]:
    return {name: value for name, value in env.items() if not is_secret(name, value, declared)}


def secrets_in(name: str, value: object) -> Iterator[tuple[str, str]]:
    """The secrets in a flag or a variable, with their names: all of it, or a part such as the
    password of a URL."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from secrets_in(f"{name}.{key}", item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from secrets_in(name, item)
    else:
        text = str(value)
        if secret_names.names_a_secret(name, text):
            yield name, text
        yield from ((found.name, text[found.start : found.end]) for found in secret_text.find(text))


def secret_values(env: Mapping[str, str], declared: Collection[str] = ()) -> list[str]:
    """The values to mask in what a trial prints, longest first."""
    return list(spellings(secret_variables(env, declared)))


def secret_variables(
    env: Mapping[str, str], declared: Collection[str] = ()
) -> Iterator[tuple[str, str]]:
    for name, value in env.items():
        if name in declared and secret_names.fits(Kind.PASSWORD, value):
            yield name, value
        yield from secrets_in(name, value)


def spellings(secrets: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Each way in which a program may write the secrets, longest first, with the secret's name."""
    found: dict[str, str] = {}
    for name, value in secrets:
        value = value.strip()
        if len(value) < _SHORTEST and "password" not in name and not is_password(name):
            continue
        encoded = value.encode(errors="surrogateescape")
        forms = [value, repr(value)[1:-1], json.dumps(value)[1:-1], unquote(value)]
        forms += [value.replace("'", "''"), value.replace("'", "'\"'\"'")]  # in YAML, in a shell
        forms += [quote(encoded, safe=""), quote_plus(encoded)]
        # Output is masked as it comes, so the lines of a key may be seen apart.
        forms += [line.strip() for line in value.splitlines() if len(line.strip()) >= 16]
        for form in filter(None, forms):
            found.setdefault(form, name)
    return dict(sorted(found.items(), key=lambda item: -len(item[0])))


def is_password(name: str) -> bool:
    return secret_names.kind(name) == Kind.PASSWORD


def mask(text: str, values: Collection[str]) -> str:
    """A value that could be part of a word or a number is masked only where it stands alone."""
    for value in values:
        if value not in text:
            continue
        if secret_names.is_distinctive(value):
            text = text.replace(value, MASK)
        else:
            text = _alone(value).sub(_unless_a_metric, text)
    return text


@functools.lru_cache(256)
def _alone(value: str) -> re.Pattern[str]:
    """Matches the value as a whole word. `re` is many times faster if a pattern starts with it."""
    literal = re.escape(value)
    pattern = rf"{literal}{_WORD_START.format(literal)}(?!\w)"
    if secret_names.is_number(value):  # nor in 0.1234, 1e-1234, 1234/5000, 12:34 or 12%
        pattern += rf"(?<!\.{literal})(?<!\d[,/:-]{literal})(?<!\de[-+]{literal})(?![.,/:-]\d|%)"
    return re.compile(pattern)


def _unless_a_metric(match: re.Match[str]) -> str:
    """`epoch 1234` stays, even if a password is 1234."""
    text, start = match.string, match.start()
    if secret_names.is_number(match[0]) and _AFTER_METRIC.search(text, max(0, start - 16), start):
        return match[0]
    if METRIC.fullmatch(match[0]) and _BEFORE_NUMBER.match(text, match.end()):
        return match[0]
    return MASK


def mask_found(text: str, found: Iterable[secret_text.Found]) -> str:
    parts, done = [], 0
    for start, end, _ in found:
        parts += [text[done:start], MASK]
        done = end
    return "".join([*parts, text[done:]])


def mask_named(text: str) -> str:
    """For text whose secrets are not known: masks those that it names."""
    return mask_found(text, secret_text.find(text))


def masked_flag(name: str, value: object, in_text: Callable[[str], str] = mask_named) -> object:
    """`in_text` masks the secrets within a value that is no secret as a whole."""
    if isinstance(value, Mapping):
        return {key: masked_flag(f"{name}.{key}", item, in_text) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [masked_flag(name, item, in_text) for item in value]
    if secret_names.names_a_secret(name, str(value)):
        return MASK
    return in_text(value) if isinstance(value, str) else value


def masked_flags(flags: Mapping[str, object]) -> dict[str, object]:
    return {name: masked_flag(name, value) for name, value in flags.items()}


def reveals(name: str, value: float, values: Collection[str]) -> bool:
    """Whether a number that was read from printed output is a secret, or is named by one."""
    number = f"{value:.15g}"
    if mask(line := f"{name} {number}", values) != line:
        return True
    return secret_names.kind(name) >= Kind.PASS and value % 1 == 0 and is_secret(name, number)
