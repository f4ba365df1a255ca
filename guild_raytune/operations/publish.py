"""The program behind `raytune:publish`."""

import os
from pathlib import Path

from guild_raytune.compat.guild.runs import Run
from guild_raytune.core import exit_handling
from guild_raytune.reporting.report import writer
from guild_raytune.store.search import SearchRecord


def main() -> int:
    flags = Run.current().get("flags")
    search = SearchRecord.find(flags.get("search"))
    folder = Path(
        os.environ["CMD_DIR"], os.environ["PROJECT_DIR"], os.path.expanduser(flags["dest"])
    )
    page = writer.write(search, folder, flags["top"], print)
    print(f"Wrote the report on search {search.run.short_id}: {page} and README.md")
    return 0


if __name__ == "__main__":
    exit_handling.run(main)
