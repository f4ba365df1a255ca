"""Sets dotted keys in a YAML, JSON or TOML file, and leaves the rest of it as it was."""

import contextlib
import copy
import functools
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomlkit
import yaml

from guild_raytune.core.errors import UsageError
from guild_raytune.core.events import Flags
from guild_raytune.core.text import did_you_mean

_MOST_KEYS = 10_000  # that a suggestion is chosen from

Location = tuple[Any, ...]


class ConfigFile:
    def __init__(self, path: Path) -> None:
        self._name, self._suffix = path.name, path.suffix.lower()
        if self._suffix not in (".yaml", ".yml", ".json", ".toml"):
            raise UsageError(f"pass-as=config:{path.name} must name a YAML, JSON or TOML file")
        try:
            self._text = path.read_text("utf-8-sig")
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
        return tomlkit.parse(self._text) if self._suffix == ".toml" else yaml.compose(self._text)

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
        if isinstance(value, yaml.Node):
            is_real = isinstance(value.value, str) and value.value.replace("e-", "", 1).isdecimal()
            return "float" if is_real and "e-" in value.value else value.tag.rpartition(":")[2]
        return type(value.unwrap() if hasattr(value, "unwrap") else value).__name__

    def with_flags(self, flags: Flags) -> str:
        root = self._parse()
        for name, value in flags.items():
            if value is None and self._suffix == ".toml":
                raise UsageError(
                    f"{name} is null, which {self._name} cannot hold. Give it a value."
                )
            location = self._locate(name)
            (_set_node if isinstance(root, yaml.Node) else _set_item)(root, location, value)
        if self._suffix == ".json":
            return json.dumps(root, indent=2, ensure_ascii=False) + "\n"
        if self._suffix == ".toml":
            return tomlkit.dumps(root)
        return yaml.serialize(root, allow_unicode=True)

    def _locate(self, name: str) -> Location:
        if location := next(_find(self._root, name), None):
            return location
        known = [key for key, _ in zip(_keys(self._root), range(_MOST_KEYS), strict=False)]
        raise UsageError(
            f"{self._name} has no key '{name}'.{did_you_mean(name, known)} Add it to that file, or "
            "drop the flag."
        )


def _children(value: Any) -> dict[Any, Any]:
    """By their keys, or in a list by their positions."""
    if isinstance(value, yaml.MappingNode):
        merged = [node for key, node in value.value if key.tag.endswith(":merge")]
        parents = [
            p for n in merged for p in (n.value if isinstance(n, yaml.SequenceNode) else [n])
        ]
        inherited = {k: v for parent in reversed(parents) for k, v in _children(parent).items()}
        keys = ((key.value, node) for key, node in value.value if isinstance(key.value, str))
        return inherited | {key: node for key, node in keys if key != "<<"}
    if isinstance(value, yaml.SequenceNode | list):
        return dict(enumerate(value if isinstance(value, list) else value.value))
    return dict(value.items()) if isinstance(value, Mapping) else {}


def _find(value: Any, name: str) -> Iterator[Location]:
    """A key may hold a dot itself."""
    for key, child in _children(value).items():
        if name == str(key):
            yield (key,)
        elif name.startswith(f"{key}."):
            yield from ((key, *rest) for rest in _find(child, name.removeprefix(f"{key}.")))


def _keys(value: Any, depth: int = 8) -> Iterator[str]:
    for key, child in _children(value).items() if depth else ():
        yield str(key)
        yield from (f"{key}.{name}" for name in _keys(child, depth - 1))


def _set_item(root: Any, location: Location, value: Any) -> None:
    for key in location[:-1]:
        root = root[key]
    root[location[-1]] = value


def _set_node(node: Any, location: Location, value: Any) -> None:
    """Has the effect of editing the text: aliases follow their anchor, but not the other way."""
    is_own = True
    for key in location:
        child, is_list = _children(node)[key], isinstance(node, yaml.SequenceNode)
        earlier = node.value[:key] if is_list else [k for k, _ in node.value if k.value == key]
        after = (earlier[-1] if earlier else node).start_mark.index
        # An alias, or a merged key, is a node from earlier in the file.
        is_own = is_own and (is_list or bool(earlier)) and child.start_mark.index > after
        if not is_own:
            child = copy.copy(child)
            child.value = copy.copy(child.value)
            if is_list:
                node.value[key] = child
            else:
                pairs = [pair for pair in node.value if pair[0].value != key]
                node.value = [*pairs, (earlier[-1] if earlier else _node(key), child)]
        node = child
    new, place = _node(value), node.start_mark
    node.__class__, node.__dict__ = type(new), vars(new) | {"start_mark": place}


def _node(value: Any) -> Any:
    """Text is quoted, since libraries differ on what `1e3` or `on` means."""
    if isinstance(value, list):
        return yaml.SequenceNode("tag:yaml.org,2002:seq", list(map(_node, value)), flow_style=True)
    node: Any = yaml.compose(yaml.safe_dump(value))
    if isinstance(value, str):
        node.style = '"'
    return node
