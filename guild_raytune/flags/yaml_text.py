"""Sets a value in YAML text, and changes no other character.

PyYAML, OmegaConf and ruamel disagree on `1E-5`, `on` and `010`, so no file is written anew.
"""

import copy
import math
from typing import Any

import yaml

Location = tuple[Any, ...]


class _Composer(yaml.SafeLoader):
    """Its nodes know how they were written. An alias is a node of its own."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        node: Any = super().compose_node(parent, index)
        if isinstance(event, yaml.AliasEvent):
            node = copy.copy(node)
            node.start_mark, node.end_mark, node.is_alias = event.start_mark, event.end_mark, True
        else:
            node.anchor, node.is_alias = event.anchor, False
            node.written_tag = event.tag
        return node


def parse(text: str) -> Any:
    return yaml.compose(text, _Composer)


def children(node: Any) -> dict[Any, Any]:
    """By their keys, merged ones too, or in a list by their positions."""
    if isinstance(node, yaml.SequenceNode):
        return dict(enumerate(node.value))
    return {name: child for name, (_key, child) in _entries(node).items()}


def _entries(node: Any) -> dict[str, tuple[Any, Any]]:
    """The key's node and the value's node for each name in a mapping, merged ones too."""
    if not isinstance(node, yaml.MappingNode):
        return {}
    inherited: dict[str, tuple[Any, Any]] = {}
    for merged in (child for key, child in node.value if key.tag.endswith(":merge")):
        for parent in reversed(merged.value if isinstance(merged, yaml.SequenceNode) else [merged]):
            inherited |= _entries(parent)
    named = (pair for pair in node.value if isinstance(pair[0].value, str))
    return inherited | {key.value: (key, child) for key, child in named if key.value != "<<"}


def with_value(text: str, location: Location, value: Any) -> str:
    """Aliases follow their anchor. A key that is set through an alias or a merge gets a copy."""
    node = parse(text)
    for depth, key in enumerate(location, 1):
        child, is_last = children(node)[key], depth == len(location)
        if isinstance(node, yaml.MappingNode) and all(own.value != key for own, _ in node.value):
            return with_value(_with_key(text, node, *_entries(node)[key]), location, value)
        if child.is_alias and not is_last:
            return with_value(_replaced(text, child, _contents(child)), location, value)
        node = child
    return _replaced(text, node, written(value))


def written(value: Any) -> str:
    """On one line, and such that every library reads the same: text is always quoted."""
    if isinstance(value, list):
        return f"[{', '.join(map(written, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{written(k)}: {written(v)}" for k, v in value.items()) + "}"
    style = '"' if isinstance(value, str) else None
    text = yaml.safe_dump(value, default_style=style, width=math.inf, allow_unicode=True)
    return text.removesuffix("\n...\n").removesuffix("\n")


def _replaced(text: str, node: Any, new: str) -> str:
    start, end = node.start_mark.index, _end(text, node)
    if node.anchor and not node.is_alias:
        new = f"&{node.anchor} {new}"
    if start == end:  # an empty value lies right behind its colon
        new = f" {new}"
    elif _is_block(node) and text[start] == "-":  # a list may stand at the column of its key
        new = f"  {new}"
    return text[:start] + new + text[end:]


def _is_block(node: Any) -> bool:
    return not node.is_alias and isinstance(node, yaml.CollectionNode) and not node.flow_style


def _end(text: str, node: Any) -> int:
    """To the parser, a block lasts until the next token, with the comments before that."""
    if _is_block(node):
        last = node.value[-1]
        return _end(text, last[1] if isinstance(last, tuple) else last)
    start = node.start_mark.index
    return start + len(text[start : node.end_mark.index].rstrip())


def _with_key(text: str, mapping: Any, key: Any, child: Any) -> str:
    """Writes out a key that the mapping has only by a merge, as written: `1` is not `"1"`."""
    first = mapping.value[0][0].start_mark
    newline = "\r\n" if "\r\n" in text else "\n"
    gap = ", " if mapping.flow_style else newline + " " * first.column
    return f"{text[: first.index]}{_copy(key)}: {_copy(child)}{gap}{text[first.index :]}"


def _copy(node: Any) -> str:
    return f"*{node.anchor} " if node.anchor else _contents(node)


def _contents(node: Any) -> str:
    """The node on one line, with the tag and the spelling that it has."""
    tag = node.written_tag or ""
    if tag:
        tag = f"{tag} " if tag.startswith("!") else f"!<{tag}> "
    if isinstance(node, yaml.SequenceNode):
        return f"{tag}[{', '.join(_copy(item) for item in node.value)}]"
    if isinstance(node, yaml.MappingNode):
        pairs = (f"{_copy(key)}: {_copy(item)}" for key, item in node.value)
        return tag + "{" + ", ".join(pairs) + "}"
    if node.style or any(mark in node.value for mark in ",[]{}?\n"):
        return tag + written(node.value)
    if not node.value:
        return f'{tag}""' if tag else "null"
    return tag + node.value
