"""The option `when`: flags that apply only while another flag has certain values."""

from dataclasses import dataclass
from typing import Any

_RULE = "conditions such as 'momentum:optimizer=sgd;beta:optimizer=adam,adamw'"
_WORDS = {True: ("yes", "true", "on"), False: ("no", "false", "off"), None: ("null", "none")}


@dataclass(frozen=True)
class Condition:
    flag: str
    parent: str
    values: tuple[str, ...]  # as they were written

    def holds_for(self, value: Any) -> bool:
        return any(names(word, value) for word in self.values)

    def __str__(self) -> str:
        return f"{self.parent}={','.join(self.values)}"


def names(word: str, value: Any) -> bool:
    """Whether the word, as a person writes it, stands for the value."""
    if value is None or isinstance(value, bool):
        return word.lower() in _WORDS[value]
    try:
        return word == value if isinstance(value, str) else float(word) == value
    except ValueError:
        return word == str(value)


def parse(given: Any) -> tuple[Condition, ...]:
    """Takes the text, or a mapping from each flag to `parent=a,b` or to `{parent: [a, b]}`."""
    if isinstance(given, dict):
        pairs = list(given.items())
    elif isinstance(given, str):
        pairs = [part.partition(":")[::2] for part in given.split(";") if part.strip()]
    else:
        raise ValueError(_RULE)
    found = []
    for flag, test in pairs:
        parents = test if isinstance(test, dict) else dict([str(test).partition("=")[::2]])
        for parent, values in parents.items():
            listed = values if isinstance(values, list) else str(values).split(",")
            words = tuple(str(value).strip() for value in listed)
            found.append(Condition(str(flag).strip(), str(parent).strip(), words))
    if not found or not all(c.flag and c.parent and c.values and all(c.values) for c in found):
        raise ValueError(_RULE)
    return tuple(found)
