"""Reads a flag's list or function, such as `loguniform[1e-4:0.1]`, as a dimension."""

import difflib
import json
import math
import re
from dataclasses import replace
from typing import Any

import yaml

from guild_raytune.core.errors import UsageError
from guild_raytune.core.text import amount, did_you_mean
from guild_raytune.plan.around import Around
from guild_raytune.plan.dimensions import Choice, Dimension, Distribution, Normal, Range, is_number

USAGE = {
    "uniform": "uniform[LOW:HIGH] or uniform[LOW:HIGH:FIRST]",
    "loguniform": "loguniform[LOW:HIGH] or loguniform[LOW:HIGH:FIRST]",
    "randint": "randint[LOW:HIGH] or randint[LOW:HIGH:FIRST]",
    "logint": "logint[LOW:HIGH] or logint[LOW:HIGH:FIRST]",
    "quniform": "quniform[LOW:HIGH:STEP]",
    "normal": "normal[MEAN:SD]",
    "qloguniform": "qloguniform[LOW:HIGH:STEP]",
    "qnormal": "qnormal[MEAN:SD:STEP]",
    "lognormal": "lognormal[MEAN:SD], which are those of the logarithm",
    "qlognormal": "qlognormal[MEAN:SD:STEP]",
    "beta": "beta[A:B]",
    "qbeta": "qbeta[A:B:STEP]",
    "weighted": 'weighted[["a", 0.8], ["b", 0.2]]',
    "around": "around[VALUE] or around[VALUE:LOW:HIGH]",
    "choice": "choice[A:B:...]",
}
_OTHER_TUNERS = ("int", "float", "log", "rand", "random", "randn", "gauss", "interval", "grid")
_DISTRIBUTIONS = ("qloguniform", "qnormal", "lognormal", "qlognormal", "beta", "qbeta")
_YAML_WORDS = ("yes", "no", "true", "false", "null")
_FUNCTION = re.compile(r"([\w.-]*)\[(.*)\]", re.DOTALL)


def parse_dimension(flag: str, value: Any, flag_type: str | None = None) -> Dimension | None:
    """What a flag's value asks to search, or None if it is a constant."""
    if isinstance(value, list):
        if not value:
            raise UsageError(f"{flag}=[] leaves nothing to try. Give the list a value.")
        for item in value:
            if isinstance(item, str) and parse_dimension(flag, item):
                raise UsageError(f"{flag} has '{item}' inside a list. Use one or the other.")
        return Choice(tuple(value))
    match = _FUNCTION.fullmatch(value.strip()) if isinstance(value, str) else None
    if not match or not _is_function(match[1], match[2], flag_type):
        return None
    name = match[1] or "uniform"
    if name not in USAGE:
        raise UsageError(
            f"{flag}={value} uses the unknown function '{name}'.{did_you_mean(name, USAGE)} "
            f"The functions are {', '.join(USAGE)}."
        )
    try:
        if name == "around":
            return _around(flag, match[2], flag_type)
        if name == "weighted":
            return _weighted(match[2])
        if name in _DISTRIBUTIONS:
            return _distribution(name, match[2])
        return _function(name, match[2], flag_type)
    except ValueError as problem:
        raise UsageError(f"{flag}={value}: {problem}. Write {USAGE[name]}.") from None


def _is_function(name: str, arguments: str, flag_type: str | None) -> bool:
    """`train[:10%]` and `train[0:1000]` are text, and `unifrom[0:1]` is a mistake."""
    if name in USAGE or ":" not in arguments:
        return name in USAGE
    long = [known for known in USAGE if "beta" not in known]  # `meta[0:9]` is text
    is_like_one = name in _OTHER_TUNERS or difflib.get_close_matches(name.lower(), long, 1, 0.75)
    return bool(not name or is_like_one or flag_type in ("int", "float", "number"))


def _around(flag: str, arguments: str, flag_type: str | None) -> Around:
    value, *bounds = map(_number, arguments.split(":"))
    if len(bounds) not in (0, 2):
        raise ValueError(f"it has {amount(1 + len(bounds), 'number')}")
    around = Around.of(flag, value, flag_type)
    return around.within(*bounds) if bounds else around


def _weighted(arguments: str) -> Choice:
    pairs = json.loads(f"[{arguments}]")
    if not all(isinstance(p, list) and len(p) == 2 and is_number(p[1]) for p in pairs):
        raise ValueError("each value needs a number as its weight")
    if not any(weight for _, weight in pairs) or any(weight < 0 for _, weight in pairs):
        raise ValueError("no weight may be below 0, and one must be above it")
    values, weights = zip(*(pair for pair in pairs if pair[1]), strict=True)
    return Choice(values, False, weights)


def _distribution(name: str, arguments: str) -> Distribution:
    numbers, shape = [_number(word) for word in arguments.split(":")], name.removeprefix("q")
    if len(numbers) != (2 if name == shape else 3):
        raise ValueError(f"it has {amount(len(numbers), 'number')}")
    a, b, *steps = numbers
    if (least := min(numbers[1:] if shape.endswith("normal") else numbers)) <= 0:
        raise ValueError(f"{least} must be above 0")
    if shape == "loguniform" and a >= b:
        raise ValueError(f"the low bound {a} must be below the high bound {b}")
    if shape == "lognormal" and abs(a) + 10 * b > 700:
        raise ValueError("its values would be too large for a float")
    return Distribution(shape, a, b, steps[0] if steps else None)


def _function(name: str, arguments: str, flag_type: str | None) -> Dimension:
    if name == "choice":
        words = [word.strip() for word in re.split(":" if ":" in arguments else ",", arguments)]
        if not all(words):
            raise ValueError("a choice is empty")
        return Choice(tuple(_choice(word, flag_type) for word in words), listed=False)
    numbers = [_number(word) for word in arguments.split(":")]
    if len(numbers) not in {"quniform": (3,), "normal": (2,)}.get(name, (2, 3)):
        raise ValueError(f"it has {amount(len(numbers), 'number')}")
    low, high, third = numbers[0], numbers[1], next(iter(numbers[2:]), None)
    if name == "normal":
        if high <= 0:
            raise ValueError(f"the deviation must be above 0, but is {high}")
        return Normal(low, high, flag_type == "int")
    if low >= high or not math.isfinite(high - low):
        raise ValueError(f"the low bound {low} must be below the high bound {high}")
    if name in ("loguniform", "logint") and low <= 0:
        raise ValueError(f"the bounds must be above 0, but the low one is {low}")
    whole = all(isinstance(n, int) for n in (numbers if name == "quniform" else (low, high)))
    if name in ("randint", "logint") and not whole:
        raise ValueError("the bounds must be integers")
    integer = flag_type == "int" or (whole and name != "loguniform" and flag_type != "float")
    if integer and math.ceil(low) > math.floor(high):
        raise ValueError(f"the flag takes integers, and none lies between {low} and {high}")
    if name == "quniform":
        if third is None or not 0 < third <= high - low:
            raise ValueError(f"the step must be above 0 and at most {high - low}, but is {third}")
        return Range(low, high, integer, step=third)
    step = 1 if name in ("randint", "logint") and not integer else None
    dimension = Range(low, high, integer, name.startswith("log"), step)
    if third is None:
        return dimension
    if third not in dimension:
        raise ValueError(f"the first value {third} is not among the {dimension}")
    return replace(dimension, first=dimension.nearest(third))


def _number(word: str) -> float:
    try:
        number = float(word)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"'{word.strip()}' is not a finite number")
    return int(word) if re.fullmatch(r"\s*[+-]?\d+\s*", word) else number


def _choice(word: str, flag_type: str | None) -> Any:
    if flag_type == "string":
        return word
    try:
        return float(_number(word)) if flag_type == "float" else _number(word)
    except ValueError:
        quoted = re.fullmatch(r"""'[^']*'|"[^"\\]*\"""", word)
        return yaml.safe_load(word) if quoted or word.lower() in _YAML_WORDS else word
