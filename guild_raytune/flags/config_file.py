"""Sets dotted keys in a YAML, JSON, TOML or Python file, and leaves the rest of it as it was."""

import contextlib
import functools
import json
import operator
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomlkit
import yaml

from guild_raytune.core.errors import UsageError
from guild_raytune.core.text import did_you_mean
from guild_raytune.core.values import Flags
from guild_raytune.core.variables import Variables
from guild_raytune.flags import json_text, yaml_text
from guild_raytune.flags.yaml_text import Location

SUFFIXES = (".yaml", ".yml", ".json", ".toml")
_MOST_KEYS, _DEEPEST = 10_000, 8
# A real number to OmegaConf and ruamel. PyYAML gives text, which a script must convert.
_WITH_EXPONENT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+")


def read(path: Path) -> "ConfigFile | PythonConfig":
    return PythonConfig(path) if path.suffix == ".py" else ConfigFile(path)


class PythonConfig:
    """A module whose variables, dicts and classes hold the settings."""

    def __init__(self, path: Path) -> None:
        self._name, self._variables = path.name, Variables(path, is_config=True)

    def values(self) -> Flags:
        """One that the file sets to several values is None."""
        values = self._variables.values.items()
        return {n: _plain(v[0]) if v.count(v[0]) == len(v) else None for n, v in values}

    def with_flags(self, flags: Flags) -> bytes:
        known = self._variables.values
        if name := min(flags.keys() - known.keys(), default=None):
            raise UsageError(
                f"{self._name} gives '{name}' no plain value.{did_you_mean(name, known)} Add one "
                "to that file, or drop the flag."
            )
        return self._variables.with_flags(flags)


class ConfigFile:
    def __init__(self, path: Path) -> None:
        self._name, self._suffix = path.name, path.suffix.lower()
        if self._suffix not in SUFFIXES:
            raise UsageError(f"pass-as=config:{path.name} must name a YAML, JSON, TOML or .py file")
        try:
            self._text = path.read_bytes().decode("utf-8-sig")  # with its own line ends
            self._root = self._parse()
        except OSError as error:
            raise UsageError(f"cannot read the config file {path}: {error.strerror}") from None
        except (ValueError, yaml.YAMLError) as problem:
            reason = " ".join(str(problem).split())
            raise UsageError(f"the config file {path.name} cannot be read: {reason}") from None

    def _parse(self) -> Any:
        """YAML stays a tree of nodes, which keeps its tags, anchors and quotes."""
        if self._suffix == ".json":
            return json.loads(self._text)
        return tomlkit.parse(self._text) if self._suffix == ".toml" else yaml_text.parse(self._text)

    def values(self) -> Flags:
        """Each single value under its dotted key. One that the script may work out, such as
        `${lr}` or a tagged one, is None."""
        leaves = (pair for pair in _nodes(self._root) if not _children(pair[1]))
        found = {name: _plain(node) for name, node in leaves}
        return {name: None if "${" in str(value) else value for name, value in found.items()}

    def with_flags(self, flags: Flags) -> str:
        locations = {name: self._locate(name) for name in flags}
        for name, location in locations.items():
            for outer, start in locations.items():
                if outer != name and location[: len(start)] == start:
                    raise UsageError(f"{name} is a part of {outer}. Give only one of those flags.")
        if self._suffix == ".toml":
            return self._toml_with(flags, locations)
        editor, text = json_text if self._suffix == ".json" else yaml_text, self._text
        # In the file's order, so that an anchor has its value before an alias of it is copied.
        for name in sorted(flags, key=lambda name: self._position(locations[name])):
            try:
                text = editor.with_value(text, locations[name], flags[name])
                if editor is yaml_text:
                    yaml_text.parse(text)
            except (LookupError, yaml.YAMLError):
                raise UsageError(
                    f"{name} cannot be set in {self._name}, where an alias refers to a part of "
                    "it, or it has no value. Write that value out."
                ) from None
        return text

    def _toml_with(self, flags: Flags, locations: dict[str, Location]) -> str:
        root = self._parse()
        for name, value in flags.items():
            if value is None:
                raise UsageError(
                    f"{name} is null, which {self._name} cannot hold. Give it a value."
                )
            *tables, key = locations[name]
            functools.reduce(operator.getitem, tables, root)[key] = value
        return tomlkit.dumps(root)

    def _position(self, location: Location) -> list[int]:
        position, value = [], self._root
        for key in location:
            children = _children(value)
            position.append(list(children).index(key))
            value = children[key]
        return position

    def _locate(self, name: str) -> Location:
        if location := next(_find(self._root, name), None):
            return location
        known = (key for key, _ in _nodes(self._root))
        raise UsageError(
            f"{self._name} has no key '{name}'.{did_you_mean(name, known)} Add it to that file, or "
            "drop the flag."
        )


def _is_bare_real(node: Any) -> bool:
    return not (node.style or node.written_tag) and bool(_WITH_EXPONENT.fullmatch(node.value))


def _plain(node: Any) -> Any:
    """None unless it is a number, a text or a boolean."""
    if isinstance(node, yaml.ScalarNode):
        if _is_bare_real(node):
            return float(node.value)
        with contextlib.suppress(yaml.YAMLError, ValueError, KeyError):
            node = yaml.constructor.SafeConstructor().construct_object(node)
    value = node.unwrap() if hasattr(node, "unwrap") else node
    return value if isinstance(value, int | float | str) else None


def _children(value: Any) -> dict[Any, Any]:
    """By their keys, or in a list by their positions."""
    if isinstance(value, yaml.Node):
        return yaml_text.children(value)
    if isinstance(value, list):
        return dict(enumerate(value))
    return dict(value.items()) if isinstance(value, Mapping) else {}


def _find(value: Any, name: str) -> Iterator[Location]:
    """A key may hold a dot itself."""
    for key, child in _children(value).items():
        if name == str(key):
            yield (key,)
        elif name.startswith(f"{key}."):
            yield from ((key, *rest) for rest in _find(child, name.removeprefix(f"{key}.")))


def _nodes(root: Any) -> list[tuple[str, Any]]:
    """All that it holds, by dotted keys, the outer first. Aliases can make that endless."""
    found = [(str(key), child) for key, child in _children(root).items()]
    for name, value in found:
        if len(found) < _MOST_KEYS and name.count(".") < _DEEPEST:
            found += [(f"{name}.{key}", child) for key, child in _children(value).items()]
    return found
