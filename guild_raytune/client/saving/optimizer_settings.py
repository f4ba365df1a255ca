"""A checkpoint restores a torch optimizer's learning rate and the like. Here changed flags win."""

import numbers
from collections.abc import Sequence
from typing import Any

_RATES = ("lr", "initial_lr", "max_lr", "min_lr")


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
        for scheduler in schedulers:
            if len(optimizers) == 1 or scheduler.optimizer is optimizer:
                _scale(scheduler, factors)


def _scale(scheduler: Any, factors: list[float]) -> None:
    for name in ("base_lrs", "max_lrs"):
        if rates := getattr(scheduler, name, None):
            setattr(scheduler, name, [r * f for r, f in zip(rates, factors, strict=False)])
    for inner in getattr(scheduler, "_schedulers", ()):
        _scale(inner, factors)
