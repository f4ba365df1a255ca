"""Saves a checkpoint at every step, and goes on until its own gate opens."""

import json
import os
import time
from pathlib import Path

from flags import GATES, flag

import guild_raytune

x, held = flag("x"), guild_raytune.allocation()
devices = [name for name in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if name]
view = [held.cpus, held.gpus, int(os.environ["OMP_NUM_THREADS"]), len(devices)]
checkpoint = guild_raytune.last_checkpoint()
step = int(checkpoint.read_text()) if checkpoint else 0
Path("view.new").write_text(json.dumps(view))
Path("view.new").replace(GATES / f"view-{x}")
while not (GATES / f"end-{x}").exists():
    step += 1
    Path("step.txt").write_text(str(step))
    guild_raytune.report({"loss": x, "count": step}, checkpoint="step.txt")
    time.sleep(0.1)
