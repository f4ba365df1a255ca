"""Starts one attempt's process, passes signals on to it, and kills whatever it leaves behind.

A supervisor is a fork of the fork server. If the actor that asked for it dies, it kills at once.
"""

import json
import os
import resource
import signal
import socket
import sys
from pathlib import Path
from typing import Any, NoReturn

import psutil

from guild_raytune.client.entry import Entry
from guild_raytune.core import processes
from guild_raytune.runner import fork


def supervise(connection: socket.socket, is_preloaded: bool) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    processes.adopt_orphans()
    _, streams, _, _ = socket.recv_fds(connection, 1, 2)
    with connection.makefile("rb") as lines:
        request = json.loads(lines.readline())
    # A signal to every process must leave the trial the time to save, and tell us why it ended.
    watched = processes.block_stop_signals()
    entry = Entry.parse(request["args"]) if is_preloaded and request["fork"] else None
    if entry and fork.is_shadowed(entry, Path(request["cwd"])):
        entry = None
    if not (trial := os.fork()):
        connection.close()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, watched)
        _start(request, streams, entry)
    for stream in streams:
        os.close(stream)
    try:
        resident = psutil.Process().memory_info().rss
        _send(connection, {"forked": entry is not None, "pid": os.getpid(), "resident": resident})
        while (code := processes.wait_for(trial, connection.fileno())) is None:
            if not (order := connection.recv(1)):
                return
            try:
                os.killpg(trial, order[0])
            except ProcessLookupError:  # it has no group yet
                os.kill(trial, order[0])
    finally:
        processes.kill_descendants()
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    ending = {"exit": code, "signal": min(signal.sigpending() & set(watched), default=0)}
    _send(connection, ending | {"used": [used.ru_utime + used.ru_stime, used.ru_maxrss << 10]})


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
        fork.become(entry, Path(request["cwd"]), request["env"], request["own"])
    for signum in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(signum, signal.SIG_DFL)
    try:
        os.chdir(request["cwd"])
        os.execvpe(args[0], args, request["env"])
    except OSError as error:
        print(f"cannot run {args[0]}: {error.strerror}", file=sys.stderr)
        processes.exit_with(127)
