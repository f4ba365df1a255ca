"""Stands in for the search, and forks each attempt from a process that has imported the library.

`python driver.py MODULE FOLDER CASE...` prints a line of JSON for each case. The module's `train`
takes the case and a learning rate, and returns what the script ends with.
"""

import json
import os
import shutil
import signal
import socket
import sys
import traceback
import uuid
from importlib import import_module
from pathlib import Path

from guild_raytune import integrations
from guild_raytune.client import connection, received_signals
from guild_raytune.core import checkpoints
from guild_raytune.core.allocation import Allocation
from guild_raytune.core.files import own_folder
from guild_raytune.core.trial_context import TrialContext

RATE, OTHER_RATE = 0.05, 0.004


def attempt(case, run_dir, checkpoint=None, rate=RATE, alone=False, on_checkpoint=None):
    """If `on_checkpoint` returns true, the attempt is killed before that checkpoint counts."""
    own_folder(run_dir).mkdir(parents=True, exist_ok=True)
    address, result = f"\0{uuid.uuid4().hex}", run_dir / "result.json"
    result.unlink(missing_ok=True)
    context = TrialContext(
        address,
        script.OBJECTIVE,
        allocation=Allocation(1, 0),
        checkpoint=checkpoint,
        has_new_flags=rate != RATE,
    )
    context.write(run_dir)
    received_signals.path(run_dir).write_bytes(b"")
    seen = {"curve": [], "checkpoints": [], "warnings": [], "refusals": []}
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        if not (pid := os.fork()):
            run_script(case, run_dir, rate, alone)
        if not alone:
            with listener.accept()[0] as channel, channel.makefile() as lines:
                for message in map(json.loads, lines):
                    if not receive(message, seen, on_checkpoint):
                        os.killpg(pid, signal.SIGKILL)
                        break
                    if message.get("waits"):
                        channel.send(connection.GO)
                    if message.get("needs_receipt"):
                        channel.send(connection.RECEIVED)
    seen["exit"] = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    seen["result"] = json.loads(result.read_text()) if result.exists() else None
    seen["output"] = (run_dir / "output").read_text()[-3000:] if seen["exit"] > 0 else ""
    return seen


def run_script(case, run_dir, rate, alone):
    status = 1
    try:
        os.setpgid(0, 0)
        os.chdir(run_dir)
        output = os.open("output", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        os.dup2(output, 1)
        os.dup2(output, 2)
        if not alone:
            os.environ.update(RUN_DIR=str(run_dir), GUILD_PLUGINS="raytune")
            connection.current()
            integrations.install()
        Path("result.json").write_text(json.dumps(script.train(case, rate)))
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def receive(message, seen, on_checkpoint):
    if script.OBJECTIVE in message.get("metrics", ()):
        seen["curve"].append(message["metrics"][script.OBJECTIVE])
    if "resumed" in message:
        seen["curve"].clear()
    if "error" in message:
        seen["refusals"].append(message["error"])
    if "warning" in message:
        seen["warnings"].append(message["warning"])
    if "cannot_resume" in message:
        seen["refusals"].append(message["cannot_resume"])
    if path := message.get("checkpoint"):
        if on_checkpoint and on_checkpoint(len(seen["checkpoints"]), path):
            return False
        seen["checkpoints"].append({"path": path, "step": len(seen["curve"])})
    return True


def give(source, checkpoint, target):
    folder = checkpoints.folder_of(checkpoint)
    shutil.rmtree(target / checkpoints.FOLDER, ignore_errors=True)
    shutil.copytree(source / folder, target / folder)


def interrupt(case, root):
    """Clones the trial at each checkpoint, and lets a second trial be killed at every epoch."""
    found = {"alone": attempt(case, root / "alone", alone=True)}
    found["whole"] = whole = attempt(case, root / "whole")
    # The clone has the files of an earlier life. The source has since written over its own.
    attempt(case, root / "earlier", rate=OTHER_RATE, alone=True)
    (root / "whole").rename(root / "source")
    found["clones"] = []
    for n, saved in enumerate(whole["checkpoints"]):
        shutil.copytree(root / "earlier", root / f"clone-{n}", symlinks=True)
        give(root / "source", saved["path"], root / f"clone-{n}")
        found["clones"].append(attempt(case, root / f"clone-{n}", saved["path"]))
    path, kills_at = None, 1
    for _ in whole["checkpoints"]:
        if path:
            checkpoints.keep_only(root / "retried", [path])
        last = attempt(case, root / "retried", path, on_checkpoint=lambda n, _: n == kills_at)
        path = last["checkpoints"][-1]["path"] if last["checkpoints"] else path
        found["retried"] = last
    return found


def perturb(case, root):
    """One trial, and a clone of its first checkpoint with another rate."""
    whole = attempt(case, root / "whole")
    give(root / "whole", first := whole["checkpoints"][0]["path"], root / "clone")
    return {"whole": whole, "clone": attempt(case, root / "clone", first, OTHER_RATE)}


def look(case, root):
    """One trial, and what becomes of its checkpoints."""
    found = {"alone": attempt(case, root / "alone", alone=True)}
    found["whole"] = whole = attempt(case, root / "whole")
    if not whole["checkpoints"]:
        return found
    first, last = (whole["checkpoints"][n]["path"] for n in (0, -1))
    for name in ("perturbed", "damaged"):
        give(root / "whole", first, root / name)
    found["perturbed"] = attempt(case, root / "perturbed", first, OTHER_RATE)
    for file in [root / "damaged" / first, *(root / "damaged" / first).glob("*.safetensors")]:
        if file.is_file():
            file.write_text("damaged")
    found["damaged"] = [attempt(case, root / "damaged", first) for _ in range(3)]
    found["after_refusals"] = attempt(case, root / "damaged")
    checkpoints.keep_only(root / "whole", [last])
    checkpoints.drop_resume_state(root / "whole", last)
    found["model_only"] = attempt(case, root / "whole", last)  # as of an earlier release
    found["loaded"] = attempt(f"load {root / 'whole' / last}", root / "loader", alone=True)
    return found


if __name__ == "__main__":
    script = import_module(sys.argv[1])
    for name in sys.argv[3:]:
        how, _, case = name.partition(":")
        print(json.dumps(globals()[how](case, Path(sys.argv[2], case))), flush=True)
