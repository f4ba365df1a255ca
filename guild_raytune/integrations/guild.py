"""Guild's own plugins, in a trial that starts a new interpreter, and in its lone re-run."""

from guild_raytune.compat.guild import summary_plugins

HOOKS = {"guild.plugins.summary_util": summary_plugins.defer}
