"""Scripts that meet the files of their earlier attempt. Each trains for six epochs, is best at the
second, and waits at the gate or fails once before the fifth."""

import json
import os
from pathlib import Path

from flags import first_time, flag, wait_for

import guild_raytune

kind, x, done, state = flag("kind"), flag("x", 0), 0, Path("state.json")
if kind.startswith("needs-clean"):
    os.makedirs("out")
    state = Path("out/state.json")
if kind == "skips" and state.exists():
    raise SystemExit(0)
if kind.startswith("resumes") and state.exists():
    done = json.loads(state.read_text())
if checkpoint := guild_raytune.last_checkpoint():
    done = json.loads(checkpoint.read_text())
if kind.endswith("tensorboard"):
    from tensorboard.summary import Writer

    writer = Writer("tb")

for epoch in range(done + 1, 7):
    if epoch == 5 and flag("fails"):
        if first_time(os.environ["RUN_ID"]):
            if kind == "resumes-torn":
                state.write_text("")
            raise RuntimeError("a passing fault")
    elif epoch == 5:
        print("at the gate")
        wait_for()
    loss = x + abs(epoch - 2) + epoch / 8
    print(f"rate: {epoch}")
    if kind != "resumes-earlier" or epoch < 3:
        state.write_text(json.dumps(epoch))
    with open("log.txt", "a") as log:
        log.write(f"{epoch} ")
    if kind.endswith("tensorboard"):
        writer.add_scalar("loss", loss, epoch)
        writer.flush()
    elif kind.endswith("checkpoint"):
        state.with_name(f"only-{epoch}").touch()
        guild_raytune.report({"loss": loss}, checkpoint=state)
    else:
        print(f"loss: {loss}" if kind.endswith("uncounted") else f"Epoch {epoch}/6 loss: {loss}")
