"""`raytune:export`."""

from guild_raytune.core.values import Flags


def carry_out(prefix: str | None, given: Flags) -> None:
    raise NotImplementedError
