"""Sets dotted keys in a YAML, JSON or TOML file, and leaves the rest of it as it was."""

import contextlib
import functools
import itertools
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
from guild_raytune.flags import json_text, yaml_text
from guild_raytune.flags.yaml_text import Location

_MOST_KEYS = 10_000  # that a suggestion is chosen from
# A real number to OmegaConf and ruamel. PyYAML gives text, which a script must convert.
_WITH_EXPONENT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+")


class ConfigFile:
    def __init__(self, path: Path) -> None:
        self._name, self._suffix = path.name, path.suffix.lower()
        if self._suffix not in (".yaml", ".yml", ".json", ".toml"):
            raise UsageError(f"pass-as=config:{path.name} must name a YAML, JSON or TOML file")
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

    def _node(self, name: str) -> Any:
        return functools.reduce(lambda at, key: _children(at)[key], self._locate(name), self._root)

    def value(self, name: str) -> Any:
        """None unless it is a number or a text."""
        node, kind = self._node(name), self.kind(name) or ""
        written = node.value if isinstance(node, yaml.Node) else node
        with contextlib.suppress(KeyError, ValueError):
            return {"int": int, "float": float, "str": str}[kind](written)
        return None

    def kind(self, name: str) -> str | None:
        """The type of the value that the file has there."""
        value = self._node(name)
        if isinstance(value, yaml.ScalarNode) and _is_bare_real(value):
            return "float"
        if isinstance(value, yaml.Node):
            return value.tag.rpartition(":")[2]
        return type(value.unwrap() if hasattr(value, "unwrap") else value).__name__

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
        known = itertools.islice(_keys(self._root), _MOST_KEYS)
        raise UsageError(
            f"{self._name} has no key '{name}'.{did_you_mean(name, known)} Add it to that file, or "
            "drop the flag."
        )


def _is_bare_real(node: Any) -> bool:
    return not (node.style or node.written_tag) and bool(_WITH_EXPONENT.fullmatch(node.value))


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


def _keys(value: Any, depth: int = 8) -> Iterator[str]:
    if not depth:
        return
    for key, child in _children(value).items():
        yield str(key)
        yield from (f"{key}.{name}" for name in _keys(child, depth - 1))
