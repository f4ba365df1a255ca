"""The path by which those pickles find `GuildCallback`."""

from guild_raytune.tuner.callback import GuildCallback

__all__ = ["GuildCallback"]
