"""Makes sure that no process outlives the search that started it."""

import contextlib
import ctypes
import fcntl
import os
import select
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import psutil

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_STOP_SECONDS = 4.3  # `guild stop` waits for 5
_KILL_SECONDS = 5

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def adopt_orphans() -> None:
    """From now on, a descendant whose parent dies becomes this process's child."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def signal_on_parent_death(signum: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, signum)


def block_stop_signals() -> list[signal.Signals]:
    """Returns those that it has blocked. One that is ignored, as under `nohup`, stays so."""
    watched = [s for s in STOP_SIGNALS if signal.getsignal(s) != signal.SIG_IGN]
    signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    return watched


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, int(value), 0, 0, 0)


def kill_descendants() -> None:
    """Kills and reaps until no child is left, which also catches those forked meanwhile."""
    deadline = time.monotonic() + _KILL_SECONDS
    while time.monotonic() < deadline:
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.005)


def wait_for(child: int, *also: int, timeout: float | None = None) -> int | None:
    """The child's exit code, or None once one of `also` is readable or the time is up.

    Adopted orphans are reaped on the way.
    """
    deadline = None if timeout is None else time.monotonic() + timeout
    wake, wake_write = os.pipe()
    os.set_blocking(wake_write, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake_write)
    try:
        while True:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == child:
                return os.waitstatus_to_exitcode(status)
            if pid:
                continue
            left = None if deadline is None else max(0, deadline - time.monotonic())
            if select.select([wake, *also], [], [], left)[0] != [wake]:
                return None
            os.read(wake, 4096)
    finally:
        signal.set_wakeup_fd(-1)
        os.close(wake)
        os.close(wake_write)


def supervise(clean_up: Callable[[int], None]) -> None:
    """Forks twice, and returns in the grandchild, which does the work.

    The first process is the one that Guild knows. It turns a stop signal into a message for the
    second, the supervisor, which is in a session of its own and so outlives a kill of the
    terminal's whole group. When the work ends, however it ends, the supervisor kills every
    descendant and calls `clean_up` with the exit code.
    """
    sys.stdout.flush()
    sys.stderr.flush()
    order, send_order = os.pipe()
    adopt_orphans()
    watched = block_stop_signals()
    if supervisor := os.fork():
        os.close(order)
        _forward_signals(supervisor, send_order, watched, clean_up)
    os.close(send_order)
    os.setsid()
    adopt_orphans()
    if worker := os.fork():
        _supervise(worker, order, clean_up)
    os.close(order)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, watched)


def _forward_signals(
    supervisor: int, orders: int, watched: list[signal.Signals], clean_up: Callable[[int], None]
) -> NoReturn:
    def pass_on(signum: int, _frame: object) -> None:
        with contextlib.suppress(OSError):
            os.write(orders, bytes([signum]))

    for signum in watched:
        signal.signal(signum, pass_on)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, watched)
    signal_on_parent_death(signal.SIGTERM)
    code = os.waitstatus_to_exitcode(os.waitpid(supervisor, 0)[1])
    if code == -signal.SIGKILL:  # perhaps the supervisor itself was killed
        kill_descendants()
        clean_up(code)
    exit_with(code)


def _supervise(worker: int, order: int, clean_up: Callable[[int], None]) -> NoReturn:
    code = wait_for(worker, order)
    if code is None:
        # No byte means that the first process was killed.
        signum = next(iter(os.read(order, 1)), signal.SIGTERM)
        os.kill(worker, signum)
        wait_for(worker, timeout=_STOP_SECONDS)
        code = -signum  # a script may well exit with 0 once Tune has caught the signal
    try:
        kill_descendants()
        clean_up(code)
    finally:
        exit_with(code)


def make_scratch() -> Path:
    """A private folder whose path is short enough for Unix sockets, of which Ray makes several."""
    base = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    fits = len(os.fsencode(base)) <= 24 and base.isascii() and os.path.isdir(base)
    folder = tempfile.mkdtemp(prefix="rt", dir=base if fits else "/tmp")
    with contextlib.suppress(OSError):  # systemd's cleaner passes over a folder that is locked
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_SH)
    return Path(folder)


def exit_with(code: int) -> NoReturn:
    """Exits at once. A negative code dies by that signal, which Guild shows as terminated."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    if code < 0:
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-code])
        os.kill(os.getpid(), -code)
    os._exit(code)
