"""Writes down all that a process could tell a trial from a lone run by."""

import atexit
import gzip
import json
import logging
import os
import random
import resource
import signal
import sys
import threading
import time
import warnings
import weakref

import numpy as np
import pytorch_lightning  # noqa: F401
import torch
from torch.utils.data import DataLoader

x = 0


def loader_view(_batch):
    return sorted(os.sched_getaffinity(0))


def write_late():
    time.sleep(0.2)
    with open("thread.txt", "w") as file:
        file.write("joined")


fresh = [random.random(), np.random.rand(), torch.rand(1).item()]
torch.manual_seed(x)
seeded = (torch.rand(64, 64) @ torch.rand(64, 64)).sum().item()
lightning = logging.getLogger("pytorch_lightning")
seen = {
    "fresh": fresh,
    "env": dict(os.environ),
    "mask": sorted(os.sched_getaffinity(0)),
    "loader_mask": next(iter(DataLoader([0], num_workers=1, collate_fn=loader_view))),
    "threads": torch.get_num_threads(),
    "same": {
        "seeded": seeded,
        "nice": os.nice(0),
        "argv": [arg.replace(os.getcwd(), "RUN") for arg in sys.argv],
        "path": [path.replace(os.getcwd(), "RUN") for path in sys.path],
        "is_run_dir": os.path.samefile(".", os.environ["RUN_DIR"]),
        "name": __name__,
        "unbuffered": sys.stdout.write_through,
        "handlers": [len(lightning.handlers), lightning.propagate, len(logging.root.handlers)],
        "warnings": [(f[0], f[2].__name__) for f in warnings.filters[:3]],
        "signals": [
            str(signal.getsignal(s)).split(" at ")[0] for s in (signal.SIGINT, signal.SIGCHLD)
        ],
        "open_files": resource.getrlimit(resource.RLIMIT_NOFILE),
        "ray_imported": "ray" in sys.modules,
    },
}
with open("seen.json", "w") as file:
    json.dump(seen, file)

unclosed = open("unclosed.txt", "w")  # noqa: SIM115
unclosed.write("flushed")
sys.kept = gzip.open("unclosed.gz", "wt")  # noqa: SIM115
sys.kept.write("closed")
threading.Thread(target=write_late).start()
atexit.register(print, "atexit ran")
weakref.finalize(sys, os.mkdir, "finalized")
print("loss:", seeded)
