"""The one rule by which a flag, a variable or a key in a file names a secret."""

import enum
import functools
import re


class Kind(enum.IntEnum):
    """The surer the name, the less it matters what its value looks like."""

    NONE = 0
    TERM = 1  # `primary_key`: only a long and random value
    MAYBE = 2  # `key`: only a value that reads as no name
    TOKEN = 3  # `my_token`: any value that is unlike a word or a piece of one
    PASS = 4  # `nas_pass`, `sintel_pass`: as for a key, but not a short plain word
    KEY = 5  # `api_key`: any value but a path or a small number
    PASSWORD = 6


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Before `key`, `token` or `pass`, these make it a credential ...
_SERVICES = _set(
    "api access secret private auth oauth bearer refresh client consumer app account admin root "
    "license licence master signing encryption deploy bot service subscription login db database "
    "sql mysql pg postgres redis mongo smtp mail email ftp ssh proxy user wandb hf huggingface hub "
    "openai anthropic gemini cohere comet neptune mlflow clearml kaggle github gh gitlab slack "
    "telegram discord aws azure gcp google stripe"
)
# ... and these make it a term of machine learning.
_TERMS = _set(
    "pad padding bos eos unk mask sep cls stop start end special image next last first second per "
    "max min num n new class placeholder monitor metric sort group label target text input output "
    "feature data column cache primary foreign partition public index prng rng random score loss "
    "forward backward single multi two low high band render"
)
# A name that ends so tells something about a secret, and does not hold it.
_DESCRIPTIONS = _set(
    "file path dir folder env var variable name names field column type mode method scheme format "
    "length len size dim count limit budget ids pattern regex prompt policy enabled required "
    "timeout expiry ttl user username host port region provider sock endpoint rate prob loss acc"
)
_UNSET = _set("none null nil ~ true false yes no on off *** ??? ...") | {""}
_SCHEMES = _set("basic bearer digest oauth oauth2 token auto default")

_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_JOINED = re.compile(r"(.+?)(key|token|pass|pwd|secret)(s?)")
_PASSWORD = re.compile(r".*(?:passw(?:ord|d)?|pswd?|passphrase|passcode)s?")
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?")
_PATH = re.compile(
    r"(?![A-Za-z\d+/]{40,}=*$)(?:~|\.{0,2})/[\w./-]*"
    r"|[\w./-]+\.(?:json|ya?ml|txt|csv|pem|key|pt|parquet)"
)
_PART = r"(?:(?:[A-Z]?[a-z]{1,14}(?:[A-Z][a-z]{2,14}){0,3}|[A-Z]{1,10})(?:\d{1,3}[a-z]?)?|\d{1,3})"
_NAME = re.compile(rf"_*{_PART}(?:[_/.:,@]+{_PART})*[_./]*")
_TIMESTAMP = re.compile(
    r"(?<![^\W_])20\d\d-?[01]\d-?[0-3]\d(?:[-_T](?:[-:]?\d\d){2,3}Z?)?(?![^\W_])"
)
METRIC = re.compile(
    r"(?<![a-z])(?:epoch|step|it|iter|iteration|batch|episode|fold|round|trial|seed|loss|acc"
    r"|accuracy|score|reward|error|lr|auc|f1|rmse|mse|mae)(?:e?s)?(?![a-z\d])",
    re.IGNORECASE,
)


def words(name: str) -> list[str]:
    """`db.apiKey`, `DB_API_KEY` and `--db-apikey` all give `db`, `api` and `key`."""
    found: list[str] = []
    for word in map(str.lower, _WORD.findall(name)):
        joined = _JOINED.fullmatch(word)
        is_token = word.endswith("token") and word not in ("tiktoken", "subtoken")
        if joined and (joined[1] in _SERVICES or joined[2] == "secret" or is_token):
            found += [joined[1], joined[2] + joined[3]]
        else:
            found.append(word)
    return found


def is_description(name: str) -> bool:
    return bool(_DESCRIPTIONS.intersection(words(name)[-1:]))


@functools.lru_cache(4096)
def kind(name: str) -> Kind:
    if is_description(name) or name.endswith("env-secrets"):  # Guild's list of names
        return Kind.NONE
    parts = words(name)
    return max(map(_kind_of_word, ["", *parts], parts, [*parts[1:], ""]), default=Kind.NONE)


def _kind_of_word(before: str, word: str, after: str) -> Kind:
    is_last = not after
    if _PASSWORD.fullmatch(word):
        return Kind.PASSWORD
    if word in ("secret", "secrets"):
        return Kind.KEY
    if word in ("key", "keys", "token", "tokens", "pass", "pwd", "pw") and before in _TERMS:
        return Kind.TERM
    if word == "pass" and is_last and before and before not in _SERVICES:
        return Kind.PASS
    if word in ("pass", "pwd", "pw") and is_last:
        return Kind.PASSWORD if before in _SERVICES else Kind.KEY
    if word in ("key", "keys", "token", "tokens") and before in _SERVICES:
        return Kind.KEY if is_last or before == "api" else Kind.MAYBE
    if word in ("auth", "authorization", "credential", "credentials", "creds"):
        return Kind.KEY if is_last else Kind.MAYBE
    if word in ("token", "pat", "dsn", "cookie", "sessionid", "webhook"):
        return Kind.TOKEN if is_last or word == "webhook" else Kind.MAYBE
    if word in ("key", "keys", "tokens", "sig", "signature"):
        return Kind.MAYBE
    is_service = word in _SERVICES and is_last and not before  # as in `--wandb KEY`
    return Kind.TERM if is_service or word in ("ak", "sk", "appid") else Kind.NONE


def names_a_secret(name: str, value: str) -> bool:
    return fits(kind(name), value)


def fits(named: Kind, value: str) -> bool:
    """Whether a value under a name of that kind is a secret."""
    if named == Kind.NONE or value.strip().lower() in _UNSET:
        return False
    if named == Kind.PASSWORD:
        return True
    if _PATH.fullmatch(value) or value.lower() in _SCHEMES:
        return False
    if is_number(value):
        return named >= Kind.PASS and value.isdigit() and len(value) >= 4
    if named == Kind.PASS:
        return not re.fullmatch(r"(?!pass|secret|admin|root|guest)[a-z]{1,7}", value)
    if named == Kind.KEY:
        return True
    if named == Kind.TOKEN:
        is_word = len(value) < 8 or (value[1:].islower() and reads_as_a_name(value))
        return (is_distinctive(value) or not is_word) and value[0] not in "<["
    if named == Kind.TERM and not re.search(r"(?=[A-Za-z]*\d)[A-Za-z\d]{20}", value[:200]):
        return False
    is_one_word = re.fullmatch(r"[\w+/=.:~!@#$%^&*-]{8,}", value)
    return bool(is_one_word) and "://" not in value and not reads_as_a_name(value)


def is_number(value: str) -> bool:
    return bool(_NUMBER.fullmatch(value))


def reads_as_a_name(value: str) -> bool:
    """Such as `val_loss`, `eval/top5`, `inputIds`, `f1-score` or `run_2024-03-01`."""
    value = _TIMESTAMP.sub("1", value)
    if "secret" in value.lower():
        return False
    is_two_words = re.fullmatch(r"(?!.*(?:key|pass|token))[a-z]+-[a-z]+", value)
    if is_two_words or METRIC.search(value):
        value = value.replace("-", "_")
    return len(value) <= 80 and bool(_NAME.fullmatch(value))


def is_distinctive(value: str) -> bool:
    """Whether it is too unlike a word or a number to turn up by chance."""
    if is_number(value):
        return len(value) >= 12
    return len(value) >= (12 if value.isalpha() else 6)
