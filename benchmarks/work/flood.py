"""Reports 100,000 steps, or prints 1 GB, as fast as it can: `flood.py steps|output`."""

import sys
import time
from pathlib import Path

import guild_raytune

LINE = "INFO: worker 3: read a batch of the data ".ljust(99, ".") + "\n"

began = time.monotonic()
if sys.argv[1] == "steps":
    for step in range(100_000):
        guild_raytune.report({"loss": step})
else:
    for _ in range(10_000):
        sys.stdout.write(LINE * 1000)
Path("took").write_text(str(time.monotonic() - began))
