"""Refuses input that would take too long, or too much memory, to read. It expands nothing."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

MOST_VALUES = 1_000_000
DEEPEST = 50

SEQUENCE = re.compile(r"(range|linspace|logspace)\[(.*)\]")  # Guild makes a list of these
TOO_DEEP = f"it is nested more than {DEEPEST} deep, which is the limit. Flatten it"
_REPEATED = re.compile(r"(\[.*\])\s*\*\s*(\d{1,100})")


def check_yaml(text: str) -> None:
    """Raises ValueError. A mistake in the syntax is left to whoever reads the text."""
    sizes: dict[str | None, int] = {}  # of what each anchor names
    opened: list[tuple[str | None, int]] = []
    count = repeated = 0
    for event in _events(text):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            sizes[event.anchor] = MOST_VALUES + 1  # an alias within it would never end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = count - start
        elif isinstance(event, yaml.AliasEvent):
            count += (size := sizes.get(event.anchor, 1))
            repeated += size
        count += 1
        if len(opened) > DEEPEST:
            raise ValueError(TOO_DEEP)
        if repeated > MOST_VALUES:
            raise ValueError(
                f"its YAML aliases repeat more than {MOST_VALUES:,} values, which is the "
                "limit. Use fewer of them"
            )


def _events(text: str) -> Iterator[yaml.Event]:
    try:
        yield from yaml.parse(text, yaml.CSafeLoader)
    except (yaml.YAMLError, UnicodeError) as error:
        if "nesting depth" in str(error):  # it reads ahead, up to a limit of its own
            raise ValueError(TOO_DEEP) from None


def check_depth(value: Any, left: int = DEEPEST) -> None:
    if isinstance(value, list | dict):
        if not left:
            raise ValueError(TOO_DEEP)
        for item in value.values() if isinstance(value, dict) else value:
            check_depth(item, left - 1)


def check_flag_value(text: str) -> None:
    """For a value as Guild's command line takes it. Raises ValueError."""
    if "[" not in text and "{" not in text and "- " not in text:
        return
    check_yaml(text)
    if _length(text.strip()) > MOST_VALUES:
        raise ValueError(
            f"{text[:60]} is a list of more than {MOST_VALUES:,} values, which is the limit. "
            "Draw from the range with randint[LOW:HIGH] or uniform[LOW:HIGH]"
        )


def _length(text: str) -> float:
    if found := _REPEATED.fullmatch(text):
        return (found[1].count(",") + 1) * int(found[2])
    if not (found := SEQUENCE.match(text)):
        return 1
    try:
        numbers = [float(word) for word in found[2].split(":")]
    except ValueError:
        return 1
    if found[1] != "range":
        return max(numbers[2:3], default=1)
    if len(numbers) == 1:
        return numbers[0]
    low, high, step, *_ = [*numbers, 1]
    if not step:
        raise ValueError(f"{text[:60]} has a step of 0. Give it another")
    return (high - low) / step
