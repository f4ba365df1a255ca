"""Hands each flag of `raytune:train` to the constructor that takes it."""

import inspect
from collections.abc import Mapping

from guild_raytune.core.errors import UsageError
from guild_raytune.core.text import did_you_mean
from guild_raytune.core.values import Flags


def route(flags: Flags, targets: Mapping[str, type]) -> dict[str, Flags]:
    """The keyword arguments for `model`, `data` and `trainer`. A plain name goes to both of the
    first two if both take it; `**kwargs` get only the names that nothing takes."""
    accepted = {role: _parameters(kind) for role, kind in targets.items()}
    is_open = {role: role != "trainer" and _takes_any(kind) for role, kind in targets.items()}
    routed: dict[str, Flags] = {role: {} for role in targets}
    for flag, value in sorted(flags.items(), key=lambda item: "." in item[0]):
        prefix, dot, name = flag.partition(".")
        roles = [prefix] if dot else [role for role in targets if role != "trainer"]
        name = (name if dot else flag).replace("-", "_")
        takers = [role for role in roles if name in accepted.get(role, ())]
        takers = takers or [role for role in roles if is_open.get(role)][:1]
        if not takers:
            raise UsageError(_refusal(flag, targets, accepted))
        for role in takers:
            routed[role][name] = value
    for role, parameters in accepted.items():
        for name, parameter in parameters.items():
            if parameter.default is parameter.empty and name not in routed[role]:
                raise UsageError(f"{targets[role].__name__} needs '{name}'. Give it as a flag.")
    return routed


def takes(kind: type, name: str) -> bool:
    return name in _parameters(kind)


def _signature(kind: type) -> list[inspect.Parameter]:
    return list(inspect.signature(kind).parameters.values())


def _parameters(kind: type) -> dict[str, inspect.Parameter]:
    return {p.name: p for p in _signature(kind) if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}


def _takes_any(kind: type) -> bool:
    """Lightning's own constructors pass `**kwargs` on to one that refuses them."""
    owner = next(base for base in getattr(kind, "__mro__", [kind]) if "__init__" in vars(base))
    is_users = owner.__module__.partition(".")[0] not in ("lightning", "pytorch_lightning", "torch")
    return is_users and any(p.kind == p.VAR_KEYWORD for p in _signature(kind))


def _refusal(
    flag: str, targets: Mapping[str, type], accepted: Mapping[str, Mapping[str, object]]
) -> str:
    own = [role for role in targets if role != "trainer"]
    known = [name for role in own for name in accepted[role]]
    known += [f"trainer.{name}" for name in accepted["trainer"]]
    lists = [f"{targets[r].__name__} takes {', '.join(accepted[r]) or 'nothing'}" for r in own]
    return (
        f"nothing takes the flag '{flag}'.{did_you_mean(flag, [*known, 'epochs', 'seed'])}\n"
        f"{'; '.join(lists)}; and trainer.NAME goes to the Trainer."
    )
