"""Writes down what the trial holds, and when."""

import json
import os
import time
from pathlib import Path

from flags import GATES, flag, wait_for

import guild_raytune

seen = {
    "began": time.time(),
    "devices": os.environ["CUDA_VISIBLE_DEVICES"],
    "mask": sorted(os.sched_getaffinity(0)),
    "env": dict(os.environ),
}
(GATES / f"arrived-{os.environ['RUN_ID']}").touch()
if len(list(GATES.glob("arrived-*"))) >= flag("together", 1):
    (GATES / "gate").touch()
wait_for()
guild_raytune.report({"loss": flag("x", 0) + len(str(flag("data", "")))})
Path("seen.json").write_text(json.dumps(seen | {"ended": time.time()}))
