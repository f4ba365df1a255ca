"""Tune's own trials as events: `GuildCallback`, a script's Tuner, trainables, the importer."""
