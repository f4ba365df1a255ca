"""Runs a script that builds its own Tuner. Its arguments are those of the script's interpreter."""

import os
import sys

from guild_raytune.client.entry import Entry
from guild_raytune.compat.guild.runs import Run
from guild_raytune.core import exit_handling
from guild_raytune.runner import fork
from guild_raytune.store.supervision import Supervision
from guild_raytune.tuner import host, recorder


def main() -> int:
    run, entry = Run.current(), Entry.parse([os.path.basename(sys.executable), *sys.argv[1:]])
    assert entry
    supervision = Supervision(run, finally_=lambda: host.hide_trial_scalars(run))
    guild_run = host.GuildRun(run, supervision.scratch)
    # Or else Lightning in the script's workers would report to this run, as it does in a lone one.
    plugins = os.environ.get("GUILD_PLUGINS", "").split(",")
    os.environ["GUILD_PLUGINS"] = ",".join(name for name in plugins if name != "raytune")
    entry.prepare()
    code, search = fork.run_to_exit(entry), guild_run.search()
    # One result is enough: Tune's own time budget leaves trials unfinished too.
    return code if code or search.has_completed_trial else recorder.exit_status(search)


if __name__ == "__main__":
    exit_handling.run(main)
