"""Keeps `around[x]` within a flag's `min` and `max`, which Guild checks only for values."""

from collections.abc import Mapping

from guild_raytune.core.values import Flags
from guild_raytune.flags.defaults.default import Limits
from guild_raytune.plan.around import Around
from guild_raytune.plan.notation import parse_dimension


def apply(limits: Mapping[str, Limits], given: Flags, others: Flags) -> None:
    flags = others | given
    for name, (least, most) in limits.items():
        around = parse_dimension(name, flags[name])
        if isinstance(around, Around) and ":" not in flags[name]:
            low = around.low if least is None else least
            high = around.high if most is None else most
            given[name] = f"{flags[name].removesuffix(']')}:{low}:{high}]"
