"""A checkpoint restores a torch optimizer's learning rate and the like. Here changed flags win."""

import copy
import numbers
from collections.abc import Iterator, Sequence
from typing import Any

_RATES = ("lr", "initial_lr", "max_lr", "min_lr")
_NOT_SETTINGS = ("base_lrs", "max_lrs", "_last_lr", "lr_lambdas", "_schedulers")


def of(optimizers: Sequence[Any]) -> list[dict[str, Any]]:
    """The numeric settings of each parameter group."""
    return [
        {name: plain for name, value in group.items() if (plain := _plain(value)) is not None}
        for optimizer in optimizers
        for group in optimizer.param_groups
    ]


def _plain(value: Any) -> float | list[float] | None:
    if isinstance(value, tuple | list) and all(isinstance(v, numbers.Real) for v in value):
        return [float(part) for part in value]
    return float(value) if isinstance(value, numbers.Real) and not isinstance(value, bool) else None


def reapply(
    optimizers: Sequence[Any],
    schedulers: Sequence[Any],
    earlier: list[dict[str, Any]],
    now: list[dict[str, Any]],
) -> None:
    """Both are as `configure_optimizers` made them. A rate is scaled, to keep its schedule."""
    settings = zip(earlier, now, strict=False)
    for optimizer in optimizers:
        factors = []
        for group, (old, new) in zip(optimizer.param_groups, settings, strict=False):
            base = "initial_lr" if "initial_lr" in new else "lr"
            factors.append(new[base] / old[base] if old.get(base) and base in new else 1)
            for name, value in new.items():
                if name in _RATES:
                    group[name] = group[name] * factors[-1] if old.get(base) else value
                elif value != old.get(name):
                    group[name] = tuple(value) if isinstance(value, list) else value
        for scheduler in _with_inner(schedulers):
            if len(optimizers) == 1 or scheduler.optimizer is optimizer:
                _scale(scheduler, factors)


def _scale(scheduler: Any, factors: list[float]) -> None:
    for name in ("base_lrs", "max_lrs"):
        if rates := getattr(scheduler, name, None):
            setattr(scheduler, name, [r * f for r, f in zip(rates, factors, strict=False)])


def _with_inner(schedulers: Sequence[Any]) -> Iterator[Any]:
    for scheduler in schedulers:
        yield scheduler
        yield from _with_inner(getattr(scheduler, "_schedulers", ()))


def of_schedules(schedulers: Sequence[Any]) -> list[dict[str, Any]]:
    """The settings of each rate scheduler, such as its `gamma` or its milestones."""
    return [
        {
            name: copy.deepcopy(value)
            for name, value in vars(scheduler).items()
            if _is_data(value) and name not in _NOT_SETTINGS
        }
        for scheduler in _with_inner(schedulers)
    ]


def _is_data(value: Any) -> bool:
    if isinstance(value, list | dict):
        return all(map(_is_data, value.values() if isinstance(value, dict) else value))
    return isinstance(value, numbers.Real | str)


def reapply_schedules(
    schedulers: Sequence[Any], earlier: list[dict[str, Any]], now: list[dict[str, Any]]
) -> None:
    for scheduler, old, new in zip(_with_inner(schedulers), earlier, now, strict=False):
        vars(scheduler).update({n: v for n, v in new.items() if v != old.get(n)})
