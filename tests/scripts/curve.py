"""Reports loss = x + 1/step. Flags make it save checkpoints, wait at a gate, or fail once."""

import json
import os
import subprocess
import time
from pathlib import Path

from flags import first_time, flag, wait_for

import guild_raytune

x, fold, steps = flag("x", 0), flag("fold", 0), flag("steps", 3)
checkpoint = guild_raytune.last_checkpoint()
done = json.loads(checkpoint.read_text()) if checkpoint else 0
print(f"starting after step {done} with x={x}")
if flag("hungry") == x and first_time("hungry"):
    raise MemoryError
if flag("grandchild"):
    subprocess.Popen(["sleep", "1000"], start_new_session=True)

for step in range(done + 1, steps + 1):
    if step == flag("gate_at") and x >= flag("gate_from", 0) and fold >= flag("gate_fold", 0):
        print("at the gate")
        wait_for()
    time.sleep(flag("seconds", 0))
    Path("state.json").write_text(json.dumps(step))
    saves = flag("save_every") and step % flag("save_every") == 0
    metrics = {"loss": x + fold + 1 / step, "x_seen": x}
    guild_raytune.report(metrics, checkpoint="state.json" if saves else None)
    if step == flag("fail_at") and first_time(f"failed-{os.environ['RUN_ID']}"):
        guild_raytune.report({"loss": -100, "stale": 1})
        raise RuntimeError("a passing fault")
