"""Turns the objects that training code passes around into scalars and flag values."""

import numbers
import re
from collections.abc import Iterator, Mapping
from typing import Any

Flags = dict[str, Any]

_LONGEST_TEXT = 200
_REPR = re.compile(r"<(?:class '(\S+)'|function (\S+) at 0x\w+|(\S+) object at 0x\w+)>")
_LARGE_FRAME = re.compile(r"\n\[(\d+) rows x (\d+) columns\]\Z")


def as_scalars(metrics: Mapping[Any, Any]) -> dict[str, float]:
    """The numbers among the values, tensors of one element too. Nested names join with `/`."""
    numbers_ = ((name, _as_number(value)) for name, value in flatten(metrics, "/"))
    return {name: number for name, number in numbers_ if number is not None}


def as_flags(config: Mapping[Any, Any]) -> Flags:
    """Nested names join with `.`, and an object becomes a short text."""
    return {name: _as_flag(value) for name, value in flatten(config, ".")}


def as_list(value: Any) -> list[Any]:
    """What a flag's trials may get."""
    return value if isinstance(value, list) else [value]


def flatten(mapping: Mapping[Any, Any], separator: str) -> Iterator[tuple[str, Any]]:
    for name, value in mapping.items():
        if isinstance(value, Mapping) and value:
            yield from ((f"{name}{separator}{n}", v) for n, v in flatten(value, separator))
        else:
            yield str(name), value


def _as_number(value: Any) -> float | None:
    try:
        number = value.item() if hasattr(value, "item") else value
        return float(number) if isinstance(number, numbers.Real) else None
    except (ValueError, RuntimeError, TypeError, OverflowError):  # it has several elements
        return None


def _as_flag(value: Any) -> Any:
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        value = value.item()
    if value is None or type(value) in (bool, int, float):
        return value
    # Guild takes a list for a batch, so that becomes text too.
    text = re.sub(r"\s*\n\s*", " ", re.sub(r" at 0x[0-9a-fA-F]+", "", _describe(value)))
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."


def _describe(value: Any) -> str:
    if isinstance(value, str) and (found := _REPR.fullmatch(value)):  # as Tune's files have it
        return (found[1] or found[2] or found[3]).rpartition(".")[2]
    if isinstance(value, str) and (found := _LARGE_FRAME.search(value)):
        return f"DataFrame({found[1]}x{found[2]})"
    if isinstance(value, list | tuple):
        return "(" + ", ".join(str(_as_flag(item)) for item in value[:_LONGEST_TEXT]) + ")"
    if isinstance(getattr(value, "__name__", None), str):
        return value.__name__
    kind = type(value).__name__
    if isinstance(shape := getattr(value, "shape", None), tuple):
        return f"{kind}({'x'.join(map(str, shape))})"
    text = "" if kind == "ObjectRef" else str(value)
    opaque = not text or "\n" in text or " object at 0x" in text
    return kind if opaque and not isinstance(value, str) else "".join(text)
