"""A sweep's parameters, as flags in the notation of `plan.notation`."""

import json
import math
import re
from collections.abc import Collection, Iterator
from typing import Any

import yaml

from guild_raytune.core.errors import UsageError
from guild_raytune.core.text import did_you_mean
from guild_raytune.plan.notation import parse_dimension
from guild_raytune.plan.plan import MAX_TRIALS

_BOUNDS, _BELL, _SHAPE = {"min": None, "max": None}, {"mu": 0, "sigma": 1}, {"a": 1, "b": 1}
# Each distribution's function, and its keys with their defaults.
_NUMERIC: dict[str, tuple[str, dict[str, Any]]] = {
    "int_uniform": ("randint", _BOUNDS),
    "uniform": ("uniform", _BOUNDS),
    "log_uniform": ("loguniform", _BOUNDS),
    "log_uniform_values": ("loguniform", _BOUNDS),
    "inv_log_uniform": ("loguniform", _BOUNDS),
    "inv_log_uniform_values": ("loguniform", _BOUNDS),
    "normal": ("normal", _BELL),
    "log_normal": ("lognormal", _BELL),
    "beta": ("beta", _SHAPE),
}
_NUMERIC |= {
    f"q_{name}": (f"q{function}", keys | {"q": 1})
    for name, (function, keys) in _NUMERIC.items()
    if not name.startswith("in")
}
_LISTED = ("constant", "categorical", "categorical_w_probabilities")
_EXPONENT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d{1,2}")


def leaves(parameters: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[list[str], Any]]:
    """Each parameter's keys, from the outermost group on, and what the file says of it."""
    if not isinstance(parameters, dict) or not parameters:
        raise ValueError(f"{'.'.join([*keys, 'parameters'])} must name at least one parameter")
    for name, given in parameters.items():
        if isinstance(given, dict) and "parameters" in given:
            refuse_other_keys(given, ["parameters"], f"the group {name}")
            yield from leaves(given["parameters"], (*keys, str(name)))
        else:
            yield [*keys, str(name)], given


def refuse_other_keys(given: Any, known: Collection[str], owner: str) -> None:
    if not isinstance(given, dict):
        raise ValueError(f"{owner} must hold keys such as {next(iter(known))}, but is '{given}'")
    for key in given:
        if key not in known:
            raise ValueError(
                f"{owner} has the key '{key}', which raytune:sweep cannot honour."
                f"{did_you_mean(str(key), known)} Remove it. The keys are {', '.join(known)}"
            )


class _Loader(yaml.SafeLoader):
    def construct_number(self, node: yaml.ScalarNode) -> float | str:
        return node.value if _EXPONENT.fullmatch(node.value) else self.construct_yaml_float(node)


_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_number)


def load(text: str) -> Any:
    """Under an agent, `1e-4` arrives as a number, even in quotes, and `1e6` as an integer."""
    try:
        return _with_numbers(yaml.load(text, _Loader))
    except yaml.YAMLError as error:
        raise ValueError(f"it is not valid YAML: {' '.join(str(error).split())}") from None


def _with_numbers(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_numbers(item) for item in value]
    if isinstance(value, dict):
        return {key: _with_numbers(item) for key, item in value.items()}
    if isinstance(value, str) and _EXPONENT.fullmatch(value):
        return _whole(float(value))
    return value if isinstance(value, int | float | None) else str(value)  # such as a date


def as_flag(name: str, given: Any, is_grid: bool) -> Any:
    """Raises ValueError."""
    owner = f"the parameter {name}"
    if not isinstance(given, dict) or not given:
        raise ValueError(f"{owner} needs value, values, or min and max, but is '{given}'")
    kind = str(given.get("distribution") or _inferred(given))
    if kind not in (kinds := [*_LISTED, *_NUMERIC]):
        raise ValueError(
            f"{owner} has the unknown distribution '{kind}'.{did_you_mean(kind, kinds)} "
            f"The distributions are {', '.join(kinds)}"
        )
    if is_grid and (kind not in (*_LISTED, "int_uniform", "q_uniform") or "probabilities" in given):
        raise ValueError(f"a grid cannot draw {name} from {kind}. List its values, or use random")
    flag = _listed(owner, given, kind) if kind in _LISTED else _numeric(owner, given, kind, is_grid)
    try:
        parse_dimension(name, flag)
    except UsageError as problem:
        raise ValueError(f"{owner} is {str(problem).partition('. Write')[0].rstrip('.')}") from None
    return flag


def _inferred(given: dict[str, Any]) -> str:
    if "values" in given:
        return "categorical_w_probabilities" if "probabilities" in given else "categorical"
    if "value" in given or given.keys().isdisjoint(_BOUNDS):
        return "constant"
    return "int_uniform" if all(type(given.get(key)) is int for key in _BOUNDS) else "uniform"


def _listed(owner: str, given: dict[str, Any], kind: str) -> Any:
    keys = ["value"] if kind == "constant" else ["values", "probabilities"]
    refuse_other_keys(given, [*keys, "distribution"], owner)
    if kind == "constant":
        if "value" not in given:
            raise ValueError(f"{owner} needs a value")
        value = given["value"]
        # A list would be searched. Inside one, a text that looks like a range is refused.
        return [value] if isinstance(value, list) or parse_dimension(owner, value) else value
    values, weights = given.get("values"), given.get("probabilities")
    if not isinstance(values, list):
        raise ValueError(f"the values of {owner} must be a list, but are '{values}'")
    if weights is None:
        return values
    if not isinstance(weights, list) or len(weights) != len(values):
        raise ValueError(f"{owner} needs as many probabilities as it has values")
    return weighted(values, weights)


def weighted(values: list[Any], weights: list[Any]) -> str:
    return f"weighted{json.dumps(list(zip(values, weights, strict=True)))}"


def _numeric(owner: str, given: dict[str, Any], kind: str, is_grid: bool) -> Any:
    function, keys = _NUMERIC[kind]
    refuse_other_keys(given, [*keys, "distribution"], f"{owner}, which is {kind},")
    for key in keys:
        value = given.get(key, keys[key])
        if type(value) not in (int, float) or not abs(value) < 1e300:
            raise ValueError(f"{owner} needs a number as its {key}, but has '{value}'")
    low, high, *steps = (_whole(given.get(key, keys[key])) for key in keys)
    if steps and steps[0] <= 0:
        raise ValueError(f"the q of {owner} must be above 0, but is {steps[0]}")
    if kind.endswith("log_uniform"):
        if max(abs(low), abs(high)) > 700:
            raise ValueError(
                f"the bounds of {owner} are too large for {kind}, which takes their logarithms. "
                f"Use {kind}_values"
            )
        low, high = (-high, -low) if kind.startswith("inv") else (low, high)
        low, high = math.exp(low), math.exp(high)
    if is_grid:
        return _grid(owner, low, high, *steps)
    if kind == "q_uniform":  # W&B rounds to multiples of q, wherever the range starts
        (step,) = steps
        low, high = step * math.floor(low / step + 0.5), step * math.ceil(high / step - 0.5)
        low, high = _rounded(low), _rounded(high)
    elif kind == "uniform":
        low, high = float(low), float(high)
    if low == high and "min" in keys:
        return low
    return f"{function}[{':'.join(map(str, [low, high, *steps]))}]"


def _grid(owner: str, low: float, high: float, step: float | None = None) -> list[float]:
    """W&B's grid includes the max of an int_uniform, but not that of a q_uniform."""
    count = math.ceil(_rounded((high - low) / step)) if step else int(high - low) + 1
    if not 0 < count <= MAX_TRIALS:
        raise ValueError(f"{owner} must have 1 to {MAX_TRIALS:,} values in a grid, not {count:,}")
    return [_rounded(low + index * (step or 1)) for index in range(count)]


def _whole(number: float) -> float:
    return int(number) if abs(number) < 1e15 and number == int(number) else number


def _rounded(number: float) -> float:
    return number if isinstance(number, int) else float(f"{number:.12g}")
