"""Keeps `around[x]` within the `min` and `max` of guild.yml, which Guild checks only for values."""

from guild_raytune.compat.guild.definition import Definition
from guild_raytune.core.values import Flags
from guild_raytune.plan.around import Around
from guild_raytune.plan.notation import parse_dimension


def apply(definition: Definition, given: Flags, earlier: Flags) -> None:
    flags = definition.defaults | earlier | given
    for name, (least, most) in definition.limits.items():
        around = parse_dimension(name, flags[name])
        if isinstance(around, Around) and ":" not in flags[name]:
            low = around.low if least is None else least
            high = around.high if most is None else most
            given[name] = f"{flags[name].removesuffix(']')}:{low}:{high}]"
