"""Reads the value of an option. Each parser raises ValueError with the rule that a value broke."""

import math
import re
from collections.abc import Callable
from typing import Any

from guild_raytune.plan.traits import FACTORY
from guild_raytune.plan.where import MOST_CHARACTERS

Parser = Callable[[Any], Any]


def number_that(rule: str, accept: Callable[[float], bool]) -> Parser:
    def parse(value: Any) -> float:
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError):
            number = math.nan
        if not math.isfinite(number) or not accept(number):
            raise ValueError(rule)
        return int(number) if number.is_integer() else number

    return parse


def count(least: int) -> Parser:
    return number_that(f"a whole number from {least}", lambda n: n >= least and n.is_integer())


gpu_share = number_that(
    "auto, 0, a fraction of one GPU from 0.01, or a whole number",
    lambda n: 0.01 <= n <= 1 or (n >= 0 and n.is_integer()),
)


def as_word(value: Any) -> str:
    """Guild's YAML turns `no` and `yes` into booleans."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value).strip()


def switch(value: Any) -> bool:
    word = as_word(value).lower()
    if word not in ("yes", "true", "on", "1", "no", "false", "off", "0"):
        raise ValueError("yes or no")
    return word in ("yes", "true", "on", "1")


def one_of(*words: str, factory: bool = False) -> Parser:
    def parse(value: Any) -> str:
        word = as_word(value)
        if word.lower() in words:
            return word.lower()
        if factory and FACTORY.fullmatch(word):
            return word
        raise ValueError("one of " + ", ".join([*words, "module:factory"] if factory else words))

    return parse


def one_name(value: Any) -> str:
    if isinstance(value, list | dict) or not as_word(value):
        raise ValueError("one name")
    return as_word(value)


def name_list(value: Any) -> tuple[str, ...]:
    parts = value if isinstance(value, list) else re.split(r"[\s,]+", as_word(value).strip("[]"))
    names = tuple(str(part) for part in parts if part != "")
    if not names or len(set(names)) < len(names):
        raise ValueError("a comma-separated list with no repeats")
    return names


def comma_separated(value: Any) -> tuple[str, ...]:
    return name_list(
        value if isinstance(value, list) else [p.strip() for p in str(value).split(",")]
    )


def pass_as(value: Any) -> str:
    if not re.fullmatch(r"args|equals|overrides|env|config:.+", as_word(value)):
        raise ValueError("one of args, equals, overrides, env, config:FILE")
    return as_word(value)


def where(value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list) else as_word(value)
    if not 0 < len(text) <= MOST_CHARACTERS:
        raise ValueError(f"comparisons of flags, in at most {MOST_CHARACTERS} characters")
    return text


def earlier(value: Any) -> str:
    word = as_word(value).lower().removeprefix("search-")
    if not re.fullmatch("batch|sourcecode|operation|[0-9a-f]{1,32}", word):
        raise ValueError("batch, sourcecode, operation or the id of a search")
    return word


def duration(value: Any) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*([smhd]?)", as_word(value).lower())
    if not match or not float(match[1]):
        raise ValueError("a time above zero, such as 90, 90s, 15m, 2h or 7d")
    return float(match[1]) * {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}[match[2]]


def resource_amounts(value: Any) -> dict[str, float]:
    if isinstance(value, dict):
        value = " ".join(f"{name}={amount}" for name, amount in value.items())
    pair = r"(CPU|GPU)=(\d+\.?\d*|\.\d+)"
    text = as_word(value).upper()
    if not re.fullmatch(rf"{pair}([\s,]+{pair})?", text):
        raise ValueError("amounts such as 'CPU=2 GPU=1'")
    amounts = {name: float(amount) for name, amount in re.findall(pair, text) if float(amount)}
    if not amounts:
        raise ValueError("an amount above zero")
    return amounts
