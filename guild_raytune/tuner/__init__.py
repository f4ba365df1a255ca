"""Trials that another tuner ran: `GuildCallback`, a script's Tuner, trainables, the importers."""
