"""One process for each node, with the heavy libraries imported and nothing of the user's.

For each attempt it forks a supervisor, which forks the trial's process.
"""

import contextlib
import gc
import importlib
import json
import os
import select
import signal
import socket
import sys
import traceback

from guild_raytune import integrations
from guild_raytune.client.entry import Entry
from guild_raytune.runner import fork, supervisor


def serve() -> None:
    """Reads its orders from standard input, and lives until that is closed."""
    descriptor, command, preload = json.loads(sys.stdin.readline())
    listener = socket.socket(fileno=descriptor)
    is_preloaded = bool(command) and _preload(command, preload)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        if not os.fork():
            try:
                listener.close()
                supervisor.supervise(connection, is_preloaded)
            except ConnectionError:  # its actor has ended
                pass
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(1)
        connection.close()
    os._exit(0)


def _preload(command: list[str], preload: list[str]) -> bool:
    entry = Entry.parse(command)
    assert entry
    gc.disable()  # collecting during these imports frees little, and costs a tenth of their time
    try:
        entry.prepare()
        integrations.preloads()  # which imports them all
        for name in preload:
            with contextlib.suppress(ModuleNotFoundError):
                importlib.import_module(name)
    except Exception:
        traceback.print_exc()
        return False  # a new interpreter will show the error where it belongs
    # A preloaded library may import TensorFlow, as TensorBoard's hparams plugin does.
    if fork.has_started_cuda() or "tensorflow" in sys.modules:
        return False
    fork.freeze()
    gc.enable()
    return True
