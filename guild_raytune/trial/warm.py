"""The warm process: one for each node, with the heavy libraries imported and nothing of the user's.

For each request it forks a shepherd, which starts the trial, passes signals on, and kills
whatever is left of it. A shepherd whose actor has died does that at once.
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
from pathlib import Path
from typing import Any, NoReturn

from guild_raytune import processes
from guild_raytune.trial import fork
from guild_raytune.trial.entry import Entry


def serve() -> None:
    """Reads its orders from standard input, and lives until that is closed."""
    orders = json.loads(sys.stdin.readline())
    listener = socket.socket(fileno=orders["listener"])
    is_warm = bool(orders["command"]) and _warm_up(orders["command"], orders["preload"])
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        if not os.fork():
            try:
                listener.close()
                _shepherd(connection, is_warm)
            finally:
                os._exit(1)
        connection.close()
    os._exit(0)


def _warm_up(command: list[str], preload: list[str]) -> bool:
    entry = Entry.parse(command)
    assert entry
    gc.disable()  # collecting during these imports frees little, and costs a tenth of their time
    try:
        entry.prepare()
        for name in preload:
            with contextlib.suppress(ModuleNotFoundError):
                importlib.import_module(name)
    except Exception:
        traceback.print_exc()
        return False  # a new interpreter will show the error where it belongs
    fork.freeze()
    gc.enable()
    return True


def _shepherd(connection: socket.socket, is_warm: bool) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    processes.adopt_orphans()
    _, streams, _, _ = socket.recv_fds(connection, 1, 2)
    with connection.makefile("rb") as lines:
        request = json.loads(lines.readline())
    entry = Entry.parse(request["args"]) if is_warm and request["fork"] else None
    if entry and fork.is_shadowed(entry, Path(request["cwd"])):
        entry = None
    if not (trial := os.fork()):
        connection.close()
        _start(request, streams, entry)
    for stream in streams:
        os.close(stream)
    try:
        _send(connection, {"forked": entry is not None})
        while (code := processes.wait_for(trial, connection.fileno())) is None:
            if not (order := connection.recv(1)):
                return
            try:
                os.killpg(trial, order[0])
            except ProcessLookupError:  # it has no group yet
                os.kill(trial, order[0])
    finally:
        processes.kill_descendants()
    _send(connection, {"exit": code})


def _send(connection: socket.socket, message: dict[str, Any]) -> None:
    connection.sendall(json.dumps(message).encode() + b"\n")


def _start(request: dict[str, Any], streams: list[int], entry: Entry | None) -> NoReturn:
    os.setsid()
    processes.signal_on_parent_death(signal.SIGKILL)
    for target, stream in enumerate([os.open(os.devnull, os.O_RDONLY), *streams]):
        os.dup2(stream, target)
        os.close(stream)
    if request["cores"]:
        os.sched_setaffinity(0, request["cores"])
    args = request["args"]
    if entry:
        sys.orig_argv = args
        fork.become(entry, Path(request["cwd"]), request["env"])
    for signum in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(signum, signal.SIG_DFL)
    try:
        os.chdir(request["cwd"])
        os.execvpe(args[0], args, request["env"])
    except OSError as error:
        print(f"cannot run {args[0]}: {error.strerror}", file=sys.stderr)
        processes.exit_with(127)
