"""The values that one flag may take, as Guild's notation gives them."""

import difflib
import json
import math
import random
import re
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any

import yaml

from guild_raytune.core.errors import UsageError
from guild_raytune.core.text import amount, did_you_mean
from guild_raytune.plan.around import Around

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


@dataclass(frozen=True)
class Choice:
    values: tuple[Any, ...]
    listed: bool = True  # written as a list, and so part of a grid
    weights: tuple[float, ...] = ()
    first = None

    @property
    def size(self) -> int:
        return len(self.values)

    def value_at(self, index: int) -> Any:
        return self.values[index]

    def sample(self, rng: random.Random) -> Any:
        return (
            rng.choices(self.values, self.weights)[0] if self.weights else rng.choice(self.values)
        )

    def __contains__(self, value: Any) -> bool:
        return value in self.values

    def __str__(self) -> str:
        more = f", ... ({len(self.values)} values)" if len(self.values) > 10 else ""
        return f"one of {', '.join(map(str, self.values[:10]))}{more}"


@dataclass(frozen=True)
class Range:
    """Numbers from `low` to `high`, both included."""

    low: float
    high: float
    integer: bool
    log: bool = False
    step: float | None = None
    first: float | None = None

    @property
    def steps(self) -> int:
        """How many steps lead from `low` to the last value, where there are steps."""
        return int((self.high - self.low) / (self.step or 1) + 1e-9)

    @property
    def size(self) -> int | None:
        """How many values there are, or None for reals."""
        if self.step:
            return self.steps + 1
        return math.floor(self.high) - math.ceil(self.low) + 1 if self.integer else None

    def value_at(self, index: int) -> float:
        low = self.low if self.step else math.ceil(self.low)
        return self.nearest(low + index * (self.step or 1))

    def sample(self, rng: random.Random) -> float:
        if self.log:
            return self.nearest(math.exp(rng.uniform(math.log(self.low), math.log(self.high))))
        if self.step or self.integer:
            return self.nearest(self.low + rng.randint(0, self.steps) * (self.step or 1))
        return self.nearest(rng.uniform(self.low, self.high))

    def nearest(self, value: float) -> float:
        if self.step:
            steps = min(max(round((value - self.low) / self.step), 0), self.steps)
            value = float(f"{self.low + steps * self.step:.12g}")
        if self.integer:
            return min(max(round(value), math.ceil(self.low)), math.floor(self.high))
        return float(min(max(value, self.low), self.high))

    def __contains__(self, value: Any) -> bool:
        return is_number(value) and self.nearest(value) == value

    def __str__(self) -> str:
        text = f"{'integers' if self.integer else 'reals'} from {self.low:g} to {self.high:g}"
        if self.log:
            text += " on a log scale"
        if self.step:
            text += f" in steps of {self.step:g}"
        if self.first is not None:
            text += f", {self.first:g} first"
        return text


@dataclass(frozen=True)
class Normal:
    mean: float
    sd: float
    integer: bool
    first = size = None

    def sample(self, rng: random.Random) -> float:
        return self.nearest(rng.gauss(self.mean, self.sd))

    def nearest(self, value: float) -> float:
        return round(value) if self.integer else float(value)

    def cdf(self, value: float) -> float:
        return NormalDist(self.mean, self.sd).cdf(value)

    def inv_cdf(self, share: float) -> float:
        return self.nearest(NormalDist(self.mean, self.sd).inv_cdf(share))

    def __contains__(self, value: Any) -> bool:
        return is_number(value)

    def __str__(self) -> str:
        kind = "integers" if self.integer else "reals"
        return f"{kind}, normal with mean {self.mean:g} and deviation {self.sd:g}"


@dataclass(frozen=True)
class Distribution:
    """Any other. With a step, its values are rounded to multiples of that."""

    shape: str  # loguniform, normal, lognormal or beta
    a: float
    b: float
    step: float | None
    first = size = None

    @property
    def log(self) -> bool:
        return self.shape.startswith("log")

    @property
    def integer(self) -> bool:
        return isinstance(self.step, int)

    @cached_property
    def _scipy(self) -> Any:
        from scipy import stats  # which takes a second

        if self.shape == "lognormal":
            return stats.lognorm(self.b, scale=math.exp(self.a))
        return getattr(stats, {"normal": "norm"}.get(self.shape, self.shape))(self.a, self.b)

    def sample(self, rng: random.Random) -> float:
        if self.shape == "loguniform":
            return self.nearest(self.a * (self.b / self.a) ** rng.random())
        draws = {"normal": rng.gauss, "lognormal": rng.lognormvariate, "beta": rng.betavariate}
        return self.nearest(draws[self.shape](self.a, self.b))

    def nearest(self, value: float) -> float:
        supports = {"loguniform": (self.a, self.b), "lognormal": (0, math.inf), "beta": (0, 1)}
        low, high = supports.get(self.shape, (-math.inf, math.inf))
        value = float(min(max(value, low), high))
        if not self.step:
            return value
        value = round(value / self.step) * self.step
        return value if self.integer else float(f"{value:.12g}")

    def cdf(self, value: float) -> float:
        return float(self._scipy.cdf(value))

    def inv_cdf(self, share: float) -> float:
        return self.nearest(self._scipy.ppf(share))

    def __contains__(self, value: Any) -> bool:
        return is_number(value) and self.nearest(value) == value

    def __str__(self) -> str:
        rounded = f", rounded to multiples of {self.step:g}" if self.step else ""
        if self.shape == "loguniform":
            return f"reals from {self.a:g} to {self.b:g} on a log scale{rounded}"
        return f"reals, {self.shape} with the parameters {self.a:g} and {self.b:g}{rounded}"


Dimension = Choice | Range | Normal | Distribution | Around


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


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
