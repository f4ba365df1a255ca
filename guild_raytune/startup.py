"""What guild_raytune.pth does in each Python process of a Guild run. It must stay cheap."""

import os

from guild_raytune.compat import patching
from guild_raytune.compat.guild import summary_plugins


def install() -> None:
    patching.after_import("guild.plugins.summary_util", summary_plugins.defer)
    if "raytune" in os.environ["GUILD_PLUGINS"]:
        from guild_raytune import integrations
        from guild_raytune.resources import threads

        threads.share(os.environ, threads.local_ranks(os.environ))
        integrations.install()
