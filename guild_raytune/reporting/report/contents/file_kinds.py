"""Tells source code and settings from credentials and data."""

import fnmatch
import json
from collections import Counter
from pathlib import Path, PurePath

import tomlkit
import yaml

from guild_raytune.core import secret_names
from guild_raytune.core.secret_text import Style

LARGEST = 256 << 10  # bytes of code
LARGEST_NOTEBOOK = 20 << 20  # with its outputs, which are not published
_LARGEST_SETTINGS, _LONGEST_LIST, _MOST_RECORDS = 32 << 10, 100, 10

PYTHON = (".py", ".pyi", ".pyx", ".ipynb")
_CODE = ".r .jl .lua .js .ts .c .cc .cpp .h .hpp .cu .cuh .rs .go .java .scala .m .jsonnet".split()
_SHELL = ".sh .bash .zsh .sbatch .slurm .mk makefile dockerfile".split()
_SETTINGS = ".yml .yaml .json .toml .ini .cfg .conf .gin .properties".split()
PARSED = (".yml", ".yaml", ".json", ".toml")
PARSE_ERRORS = (ValueError, RecursionError, yaml.YAMLError, tomlkit.exceptions.TOMLKitError)
_PROSE = (".md", ".rst")
_LISTS_OF_PACKAGES = ("requirements*.txt", "constraints*.txt")
_PROJECT_FILES = ("guild.yml", "environment*.y*ml", "pyproject.toml")  # whose lists are no data
_DATA = {"data", "dataset", "datasets", "corpus", "samples", "labels", "annotations", "vocab"}
_SETTINGS_FOLDERS = {"conf", "config", "configs"}

_CREDENTIALS = ("*.pem", "*.key", "id_[rde]*sa", "id_ed25519", "kaggle.json", "*service?account*")
_LOGINS = ("*netrc", ".pgpass", ".git-credentials")
_CREDENTIAL_WORDS = {"secret", "secrets", "credential", "credentials", "creds"}


def _ending(path: PurePath) -> str:
    return (path.suffix or path.name).lower()


def _matches(path: PurePath, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch.fnmatch(path.name.lower(), pattern) for pattern in patterns)


def style(path: PurePath) -> Style:
    if _ending(path) in (*PYTHON, *_CODE):
        return Style.CODE
    return Style.PROSE if _ending(path) in _PROSE else Style.SETTINGS


def is_credentials(path: PurePath) -> bool:
    """Whether it is there to hold secrets, like `credentials.py` and unlike `secretary.py`."""
    if _matches(path, _CREDENTIALS + _LOGINS):
        return True
    if any(folder.lower().lstrip(".") in _CREDENTIAL_WORDS for folder in path.parts[:-1]):
        return True
    stem = path.name.lstrip(".").partition(".")[0]
    words = secret_names.words(stem)
    if not words:
        return False
    if style(path) == Style.SETTINGS and _CREDENTIAL_WORDS.intersection(words):
        return True
    if words[-1] in ("key", "keys", "token") and style(path) == Style.SETTINGS:
        return bool(secret_names.kind(stem))
    is_named = words[-1] in _CREDENTIAL_WORDS or words[-1].startswith(("passw", "key", "token"))
    return words == ["keys"] or (is_named and secret_names.kind(stem) >= secret_names.Kind.KEY)


def is_environment(path: PurePath) -> bool:
    return _matches(path, (".env*", "*.env"))


def may_hold_secrets(path: PurePath) -> bool:
    """For a file that is not published, though a script may print from it."""
    return is_credentials(path) or is_environment(path) or _ending(path) in _SETTINGS


def why_left_out(folder: Path, name: PurePath) -> str | None:
    """Decides on a file of a run's source. Only a small one is read for that."""
    path, ending = folder / name, _ending(name)
    if is_credentials(name) or is_environment(name):
        return "credentials"
    if any(part.startswith(".") for part in name.parts):
        return "a hidden file"
    if path.resolve() != folder.resolve() / name or not path.is_file():
        return "a link, or gone"
    size = path.stat().st_size
    if ending in (*PYTHON, *_CODE, *_SHELL) or _is_script(path):
        largest = LARGEST_NOTEBOOK if ending == ".ipynb" else LARGEST
        return "too large" if size > largest else None
    if ending not in (*_SETTINGS, *_PROSE) and not _matches(name, _LISTS_OF_PACKAGES):
        return "data"
    folders = {part.lower() for part in name.parts[:-1]}
    if folders & _DATA and not folders & _SETTINGS_FOLDERS:  # Hydra has conf/data/mnist.yaml
        return "data"
    if size > _LARGEST_SETTINGS or (ending in PARSED and _holds_records(path)):
        return "data"
    return None


def _is_script(path: Path) -> bool:
    with path.open("rb") as file:
        return not path.suffix and file.read(2) == b"#!"


def documents(suffix: str, text: str) -> list[object]:
    """Parses a file of one of the `PARSED` kinds. Only YAML can hold several documents."""
    if suffix == ".json":
        return [json.loads(text)]
    if suffix == ".toml":
        return [tomlkit.parse(text).unwrap()]
    return list(yaml.load_all(text, yaml.BaseLoader))


def _holds_records(path: Path) -> bool:
    if _matches(path, _PROJECT_FILES):
        return False
    if _ending(path) == ".json" and _DATA.intersection(secret_names.words(path.stem)[-1:]):
        return True
    try:
        found = documents(_ending(path), path.read_text("utf-8-sig", "replace"))
    except PARSE_ERRORS as error:
        return "Extra data" in str(error)  # JSON with a record on each line
    return any(isinstance(each, list) for each in found) or _has_a_table(found, set())


def _has_a_table(content: object, seen: set[int]) -> bool:
    """`seen` keeps YAML's aliases from being followed without end."""
    if not isinstance(content, dict | list) or id(content) in seen:
        return False
    seen.add(id(content))
    if isinstance(content, dict):
        items = list(content.values())
        columns = [
            len(each) for each in items if isinstance(each, list) and len(each) > _MOST_RECORDS
        ]
        is_table = len(set(columns)) < len(columns)
    else:
        items = content
        # Records begin with the same key, unlike the entries of Hydra's `defaults`.
        starts = Counter(next(iter(each), "") for each in items if isinstance(each, dict))
        rows = max([*starts.values(), sum(isinstance(each, list) for each in items)])
        is_table = rows > _MOST_RECORDS or len(items) > _LONGEST_LIST
    return is_table or any(_has_a_table(each, seen) for each in items)
