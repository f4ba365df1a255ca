"""Tune's pickles of earlier experiments name `guild_raytune.native.callback.GuildCallback`."""
