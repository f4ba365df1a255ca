"""Tells what is a secret. Secrets reach trials, and are stored and published nowhere."""

import re
from collections.abc import Collection, Mapping

MASK = "***"
CREDENTIAL_FILES = (
    *(".*", "*.env", "*.pem", "*.key", "id_*", "kaggle.json"),
    *("*secret*", "*credential*", "*password*", "*token", "*token.*", "*service?account*"),
)

_NAME = re.compile(
    r"password|passwd|passphrase|secret|credential|apikey|accesskey|privatekey"
    r"|(^|_)(key|keys|pass|auth|authorization|pat|dsn|cookie|webhook)(_|$)",
    re.IGNORECASE,
)
# In machine learning most tokens are words: MAX_TOKENS, TOKENIZER, PAD_TOKEN, TOKEN_LIMIT=512.
_TOKEN = re.compile(r"(?:api|auth|access)_?token|token(?!s|i[sz])", re.IGNORECASE)
_SPECIAL_TOKEN = re.compile(r"(?:^|_)(?:pad|[be]os|unk|mask|sep|cls|stop)_token", re.IGNORECASE)
_FLAG_NAME = re.compile(r"(password|secret|token|(api|access|private).?key)$", re.IGNORECASE)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s@]+(?=@)")
_PARAMETER = re.compile(
    r"((?:^|[?&;\s])[\w-]*(?:password|pwd|token|secret|key|sig|signature)=)[^&;\s]+", re.IGNORECASE
)
# Masking a shorter value, or a path, would garble output that merely resembles it.
_DISTINCTIVE = re.compile(r"(?!/)(?![a-z]+$)(?![\d.]{1,11}$).{8,}", re.DOTALL)


def is_secret(name: str, value: object, declared: Collection[str] = ()) -> bool:
    """`declared` holds the names in the operation's `env-secrets`."""
    text = str(value)
    is_count = re.fullmatch(r"[\d.]{1,7}", text)
    is_token = _TOKEN.search(name) and not (_SPECIAL_TOKEN.search(name) or is_count)
    is_named = name in declared or is_token or _NAME.search(name)
    return bool(is_named or _URL_LOGIN.search(text) or _PARAMETER.search(text))


def public(env: Mapping[str, str], declared: Collection[str] = ()) -> dict[str, str]:
    return {name: value for name, value in env.items() if not is_secret(name, value, declared)}


def secret_values(env: Mapping[str, str], declared: Collection[str] = ()) -> list[str]:
    """The values to mask in what a trial prints, longest first."""
    values = {
        value
        for name, value in env.items()
        if not name.startswith("FLAG_")
        and is_secret(name, value, declared)
        and (_DISTINCTIVE.fullmatch(value) or (name in declared and len(value) >= 4))
    }
    return sorted(values, key=len, reverse=True)


def mask(text: str, values: Collection[str]) -> str:
    for value in values:
        text = text.replace(value, MASK)
    return text


def mask_logins(text: str) -> str:
    """In URLs."""
    return _URL_LOGIN.sub(MASK, text)


def mask_credentials(text: str) -> str:
    """Masks what looks like a login or a key, in text whose secrets are not known."""
    return _PARAMETER.sub(
        lambda m: m[1] + MASK if len(m[0]) - len(m[1]) >= 8 else m[0], mask_logins(text)
    )


def secret_flag_values(flags: Mapping[str, object]) -> list[str]:
    """Stricter than for variables, since `tokenizer` and `pad_token` are common flags."""
    named = (value for name, value in flags.items() if _FLAG_NAME.search(name))
    return [value for value in named if isinstance(value, str) and len(value) >= 8]
